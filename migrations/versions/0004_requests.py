"""What a job asked for, what a version passes on, and each algorithm's traits."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("""
        -- The request as it was inserted. The job's other columns hold it with defaults filled in.
        ALTER TABLE dbcluster.jobs ADD asked jsonb NOT NULL DEFAULT '{}';
        UPDATE dbcluster.jobs SET asked = jsonb_strip_nulls(jsonb_build_object(
            'features', features, 'key', key, 'algorithm', algorithm, 'k', k,
            'options', CASE jsonb_typeof(options -> 'init')
                WHEN 'array' THEN options - 'init' ELSE options END));

        -- Each of the source's columns, with its role in the job.
        ALTER TABLE dbcluster.jobs ADD columns jsonb NOT NULL DEFAULT '[]';

        -- What a refit inherits besides the options: the features, k, and what users had asked.
        ALTER TABLE dbcluster_private.runs ADD settings jsonb;
        UPDATE dbcluster_private.runs
        SET settings = jsonb_strip_nulls(jsonb_build_object('features', features, 'asked', asked,
            'k', CASE WHEN runs.algorithm <> 'dbscan' THEN runs.k END))
        FROM dbcluster.jobs WHERE id = run_id AND runs.task = 'fit';

        -- The rule by which a version's anchors label new rows.
        ALTER TABLE dbcluster_private.runs ADD labeller jsonb;
        UPDATE dbcluster_private.runs
        SET labeller = CASE
            WHEN algorithm IN ('kmeans', 'som') THEN jsonb_build_object('rule', 'nearest_centre')
            ELSE jsonb_build_object('rule', 'nearest_row', 'radius', options -> 'eps')
        END
        WHERE task IN ('fit', 'cut');

        TRUNCATE dbcluster_private.algorithms;  -- `migrate` fills it again
        ALTER TABLE dbcluster_private.algorithms DROP distances, ADD traits jsonb NOT NULL;

        DROP FUNCTION IF EXISTS dbcluster_private.admitted, dbcluster_private.default_key,
            dbcluster_private.default_features, dbcluster_private.key_advice;
    """)
    # A timestamptz key that is infinite or BC was written in a way that could not be cast back.
    for table in ("labels", "members"):
        op.execute(f"""
            UPDATE dbcluster_private.{table}
            SET key_text = replace(replace(key_text, ' BC+00', '+00 BC'), 'infinity+00', 'infinity')
            WHERE key_text LIKE ANY ('{{infinity+00, -infinity+00, "% BC+00"}}')
        """)
