"""What a job asked for, how a version labels new rows, and each algorithm's traits."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("""
        -- The request as it was inserted. The job's other columns hold it with defaults filled in.
        ALTER TABLE dbcluster.jobs ADD asked jsonb NOT NULL DEFAULT '{}';
        UPDATE dbcluster.jobs SET asked = jsonb_strip_nulls(jsonb_build_object(
            'features', features, 'key', key, 'algorithm', algorithm, 'k', k,
            'options', options - 'init'));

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
    """)
