"""Named models: their versions, segments and history."""

from alembic import op

revision = "0003"
down_revision = "0002"

MODEL = "model text NOT NULL REFERENCES dbcluster_private.models ON DELETE CASCADE"
RUN_ID = "run_id bigint NOT NULL REFERENCES dbcluster_private.runs ON DELETE CASCADE"


def upgrade() -> None:
    op.execute(f"""
        -- The counters never go back, so no version or segment id is used twice.
        CREATE TABLE dbcluster_private.models (
            model           text PRIMARY KEY,
            owner           name NOT NULL,
            published_run   bigint REFERENCES dbcluster_private.runs,
            newest_run      bigint,  -- the published version's last scoring, or else its fit
            segment_ids     integer[],  -- the published version's, by cluster number
            last_version    integer NOT NULL DEFAULT 0,
            last_segment_id integer NOT NULL DEFAULT 0,
            created_at      timestamptz NOT NULL DEFAULT now()
        );
        ALTER TABLE dbcluster_private.runs
            ADD FOREIGN KEY (model) REFERENCES dbcluster_private.models;
        CREATE INDEX runs_by_version ON dbcluster_private.runs (model, version);

        -- The owner is repeated here, as the policy on models reads this table.
        CREATE TABLE dbcluster_private.shares (
            {MODEL},
            role  name,
            owner name NOT NULL,
            PRIMARY KEY (model, role)
        );
        CREATE TABLE dbcluster_private.segments (
            {MODEL},
            segment_id   integer,
            segment_name text NOT NULL,
            PRIMARY KEY (model, segment_id),
            UNIQUE (model, segment_name)
        );
        CREATE TABLE dbcluster_private.segment_events (
            {RUN_ID},
            segment_id integer,
            event      text NOT NULL,
            related    integer[] NOT NULL,
            PRIMARY KEY (run_id, segment_id),
            CONSTRAINT known_event
                CHECK (event IN ('continued', 'split', 'merged', 'new', 'retired'))
        );
        CREATE TABLE dbcluster_private.transitions (
            {RUN_ID},
            from_version    integer NOT NULL,
            from_segment_id integer,
            to_segment_id   integer NOT NULL,
            count           bigint NOT NULL
        );
        CREATE INDEX transitions_by_run ON dbcluster_private.transitions (run_id);

        -- A feature's distribution, in the bins of the version's fit.
        CREATE TABLE dbcluster_private.distributions (
            {RUN_ID},
            feature text,
            mean    float8,
            stddev  float8,
            edges   float8[] NOT NULL,
            shares  float8[] NOT NULL,
            PRIMARY KEY (run_id, feature)
        );

        -- A scored row takes the cluster of its nearest anchor, and the later on a tie.
        CREATE TABLE dbcluster_private.anchors (
            run_id   bigint NOT NULL,
            position integer NOT NULL,
            cluster  integer NOT NULL,
            row_key  text,
            point    float8[] NOT NULL
        );
        CREATE INDEX anchors_by_run ON dbcluster_private.anchors (run_id, position);

        -- Where a cluster's centre is one of its rows, forget() puts this mean in its place.
        CREATE TABLE dbcluster_private.stand_ins (
            {RUN_ID},
            cluster       integer,
            centre        float8[] NOT NULL,
            scaled_centre float8[] NOT NULL,
            PRIMARY KEY (run_id, cluster)
        );

        -- Each row's newest segment under the published version. It can be rebuilt from labels,
        -- and is kept so that the cost of a query does not grow with the model's history.
        CREATE TABLE dbcluster_private.members (
            key_int    bigint,
            run_id     bigint,  -- NULL stands for the model's newest run
            segment_id integer NOT NULL,
            is_outlier boolean NOT NULL,
            model      text NOT NULL,
            key_uuid   uuid,
            key_text   text
        ) WITH (fillfactor = 90);  -- room to change a segment without touching an index
        CREATE INDEX members_by_int ON dbcluster_private.members (model, key_int)
            WHERE key_int IS NOT NULL;
        CREATE INDEX members_by_uuid ON dbcluster_private.members (model, key_uuid)
            WHERE key_uuid IS NOT NULL;
        CREATE INDEX members_by_text ON dbcluster_private.members (model, key_text text_pattern_ops)
            WHERE key_text IS NOT NULL;
        -- As for labels: statistics would not know a new model.
        ALTER TABLE dbcluster_private.members
            ALTER model SET STATISTICS 0,
            ALTER key_int SET STATISTICS 0,
            ALTER key_uuid SET STATISTICS 0,
            ALTER key_text SET STATISTICS 0;

        -- Every policy reads these two, and they may never change enough for autovacuum to look.
        -- Unseen, they count as ten pages each, which spoils the plans of all the views.
        ANALYZE dbcluster_private.models, dbcluster_private.shares;
    """)
