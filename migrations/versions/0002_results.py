"""What a run leaves behind."""

from alembic import op

revision = "0002"
down_revision = "0001"

RUN_ID = "run_id bigint NOT NULL REFERENCES dbcluster_private.runs ON DELETE CASCADE"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE dbcluster_private.runs (
            run_id      bigint PRIMARY KEY REFERENCES dbcluster.jobs ON DELETE CASCADE,
            task        text NOT NULL,
            owner       name NOT NULL,
            source      text NOT NULL,
            key         text,
            key_kind    text NOT NULL,
            algorithm   text,
            labels      text,
            base_run    bigint REFERENCES dbcluster_private.runs ON DELETE SET NULL,
            model       text,
            version     integer,
            k           integer NOT NULL,
            n_rows      bigint NOT NULL,
            n_fitted    bigint NOT NULL,
            n_excluded  bigint NOT NULL,
            converged   boolean NOT NULL,
            options     jsonb NOT NULL,
            axes        text[],
            finished_at timestamptz NOT NULL DEFAULT clock_timestamp(),
            CONSTRAINT versioned_with_its_model CHECK ((model IS NULL) = (version IS NULL))
        );
        CREATE INDEX runs_by_base ON dbcluster_private.runs (base_run);
    """)
    _create_summary_tables()
    _create_row_tables()


def _create_summary_tables() -> None:
    op.execute(f"""
        -- The fitted preparation. The arrays have an entry per element of a vector, else one.
        CREATE TABLE dbcluster_private.features (
            {RUN_ID},
            position   integer,
            name       text NOT NULL,
            kind       text NOT NULL,
            categories text[] NOT NULL,
            log        boolean NOT NULL,
            weight     float8 NOT NULL,
            fill       float8[] NOT NULL,
            center     float8[] NOT NULL,
            spread     float8[] NOT NULL,
            dimensions text[] NOT NULL,
            PRIMARY KEY (run_id, position)
        );
        CREATE TABLE dbcluster_private.clusters (
            {RUN_ID},
            cluster       integer,
            size          bigint NOT NULL,
            share         float8 NOT NULL,
            label         text,
            medoid_key    text,
            description   text,
            segment_id    integer,
            reach         float8,
            centre        float8[],
            scaled_centre float8[],
            PRIMARY KEY (run_id, cluster)
        );
        CREATE TABLE dbcluster_private.iterations (
            {RUN_ID},
            iteration integer,
            wcv       float8,
            bcv       float8,
            moved     bigint NOT NULL,
            PRIMARY KEY (run_id, iteration)
        );
        CREATE TABLE dbcluster_private.metrics (
            {RUN_ID},
            metric      text,
            value       float8,
            sample_size bigint,
            note        text,
            per_cluster float8[],
            PRIMARY KEY (run_id, metric)
        );
        CREATE TABLE dbcluster_private.k_scores (
            {RUN_ID},
            k      integer,
            metric text,
            value  float8,
            PRIMARY KEY (run_id, k, metric)
        );
        CREATE TABLE dbcluster_private.som_units (
            {RUN_ID},
            unit           integer,
            x              integer NOT NULL,
            y              integer NOT NULL,
            z              integer NOT NULL,
            hits           bigint NOT NULL,
            u_height       float8,
            cluster        integer NOT NULL,
            weights        float8[] NOT NULL,
            scaled_weights float8[] NOT NULL,
            PRIMARY KEY (run_id, unit)
        );
        CREATE TABLE dbcluster_private.rules (
            {RUN_ID},
            cluster   integer,
            condition text NOT NULL,
            precision float8,
            coverage  float8,
            PRIMARY KEY (run_id, cluster)
        );
        CREATE TABLE dbcluster_private.warnings (
            {RUN_ID},
            code    text NOT NULL,
            message text NOT NULL
        );
        CREATE INDEX warnings_by_run ON dbcluster_private.warnings (run_id);
        CREATE TABLE dbcluster_private.phases (
            {RUN_ID},
            phase   text,
            seconds float8 NOT NULL,
            PRIMARY KEY (run_id, phase)
        );
    """)


def _create_row_tables() -> None:
    # A foreign key would be checked for each row, so a trigger on runs deletes from these.
    op.execute("""
        CREATE TABLE dbcluster_private.labels (
            run_id     bigint NOT NULL,
            key_int    bigint,
            distance   float8,
            silhouette float8,
            cluster    integer NOT NULL,
            unit       integer,
            key_uuid   uuid,
            key_text   text
        );
        CREATE INDEX labels_by_int ON dbcluster_private.labels (run_id, key_int)
            WHERE key_int IS NOT NULL;
        CREATE INDEX labels_by_uuid ON dbcluster_private.labels (run_id, key_uuid)
            WHERE key_uuid IS NOT NULL;
        CREATE INDEX labels_by_text ON dbcluster_private.labels (run_id, key_text text_pattern_ops)
            WHERE key_text IS NOT NULL;
        -- Statistics never know the newest run. They would promise the planner one row for it,
        -- and a join to a table without an index would take hours.
        ALTER TABLE dbcluster_private.labels
            ALTER run_id SET STATISTICS 0,
            ALTER key_int SET STATISTICS 0,
            ALTER key_uuid SET STATISTICS 0,
            ALTER key_text SET STATISTICS 0;

        -- Labels are committed in parts, ahead of their run. Each part that is in has a row here.
        CREATE TABLE dbcluster_private.label_parts (
            run_id bigint,
            part   integer,
            PRIMARY KEY (run_id, part)
        );

        CREATE TABLE dbcluster_private.excluded_rows (
            run_id  bigint NOT NULL,
            row_key text NOT NULL,
            reason  text NOT NULL
        );
        CREATE INDEX excluded_rows_by_run ON dbcluster_private.excluded_rows (run_id);

        -- Rows are nodes 1 to n, and step s makes node n + s.
        CREATE TABLE dbcluster_private.nodes (
            run_id     bigint NOT NULL,
            height     float8 NOT NULL,
            node       integer NOT NULL,
            parent     integer,
            left_node  integer,
            right_node integer,
            size       integer NOT NULL,
            row_key    text
        );
        CREATE INDEX nodes_by_run ON dbcluster_private.nodes (run_id, node);

        CREATE TABLE dbcluster_private.contingency (
            run_id  bigint NOT NULL,
            cluster integer NOT NULL,
            class   text NOT NULL,
            count   bigint NOT NULL
        );
        CREATE INDEX contingency_by_run ON dbcluster_private.contingency (run_id);

        CREATE TABLE dbcluster_private.profiles (
            run_id       bigint NOT NULL,
            cluster      integer NOT NULL,
            feature      text NOT NULL,
            category     text,
            described    boolean NOT NULL,
            mean         float8,
            median       float8,
            typical      text,
            overall_mean float8,
            effect       float8,
            rank         integer NOT NULL
        );
        CREATE INDEX profiles_by_run ON dbcluster_private.profiles (run_id);

        CREATE TABLE dbcluster_private.exemplars (
            run_id   bigint NOT NULL,
            cluster  integer NOT NULL,
            kind     text NOT NULL,
            rank     integer NOT NULL,
            row_key  text NOT NULL,
            distance float8
        );
        CREATE INDEX exemplars_by_run ON dbcluster_private.exemplars (run_id);

        CREATE TABLE dbcluster_private.projections (
            run_id     bigint NOT NULL,
            cluster    integer NOT NULL,
            row_key    text NOT NULL,
            x          float8 NOT NULL,
            y          float8 NOT NULL,
            silhouette float8
        );
        CREATE INDEX projections_by_run ON dbcluster_private.projections (run_id);
    """)
