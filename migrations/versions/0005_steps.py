"""Preparation as a list of steps, and what became of each column."""

from alembic import op

revision = "0005"
down_revision = "0004"

RUN_ID = "run_id bigint NOT NULL REFERENCES dbcluster_private.runs ON DELETE CASCADE"


def upgrade() -> None:
    op.execute(f"""
        -- Each feature's steps in turn, and then those of the whole row, which have no feature.
        -- dbcluster/core/prepare/steps.py says what each step's matrix of numbers holds.
        CREATE TABLE dbcluster_private.steps (
            {RUN_ID},
            position integer,
            feature  integer,
            step     text NOT NULL,
            numbers  float8[] NOT NULL,
            PRIMARY KEY (run_id, position)
        );
        CREATE TABLE dbcluster_private.run_columns (
            {RUN_ID},
            position  integer,
            name      text NOT NULL,
            role      text NOT NULL,
            treatment text,
            reason    text NOT NULL,
            PRIMARY KEY (run_id, position)
        );
        ALTER TABLE dbcluster_private.features
            ADD width integer,
            ADD spellings jsonb,  -- the category for each spelling, in small letters and trimmed
            ADD bounds float8[] NOT NULL DEFAULT '{{-Infinity, Infinity}}';  -- of the fitted rows
        UPDATE dbcluster_private.features SET width = cardinality(center);
    """)
    _move_numbers_to_steps()
    _list_used_columns()
    op.execute("""
        -- Users' views may rest on this one, so it is emptied, not dropped. sql/ fills it again.
        CREATE OR REPLACE VIEW dbcluster.preparation WITH (security_invoker) AS
        SELECT 0::bigint AS run_id, '' AS feature, '' AS kind, false AS log, zero AS weight,
            0 AS element, zero AS fill, zero AS center, zero AS spread, 0 AS position
        FROM CAST(0 AS float8) AS zero WHERE false;

        DROP FUNCTION IF EXISTS dbcluster_private.prepared_point;
        ALTER TABLE dbcluster_private.features
            ALTER width SET NOT NULL, DROP log, DROP fill, DROP center, DROP spread;
    """)


def _move_numbers_to_steps() -> None:
    op.execute("""
        WITH runs AS (
            SELECT run_id, options ->> 'distance' AS distance FROM dbcluster_private.runs
        ), taken (run_id, feature, rank, step, numbers) AS (
            SELECT run_id, position, rank, step, numbers
            FROM dbcluster_private.features JOIN runs USING (run_id),
            LATERAL (VALUES
                (1, 'fill', ARRAY[fill], fill[1] <> 'NaN'),
                (2, 'log', array_fill(1::float8, ARRAY[1, width]), log),
                (3, 'scale', ARRAY[center, spread], 0 <> ANY (center) OR 1 <> ANY (spread)),
                (4, 'one_hot', ARRAY[[cardinality(categories)::float8]],
                    kind = 'category' AND distance <> 'gower'),
                (5, 'weight', ARRAY[[weight]], weight <> 1 AND distance <> 'gower')
            ) AS _ (rank, step, numbers, is_taken)
            WHERE is_taken
            UNION ALL
            SELECT run_id, NULL, 1, step, '{}'
            FROM runs
            JOIN (VALUES ('haversine', 'globe'), ('cosine', 'unit_length')) AS _ (distance, step)
                USING (distance)
        )
        INSERT INTO dbcluster_private.steps
        SELECT run_id, row_number() OVER (PARTITION BY run_id ORDER BY feature, rank),
            feature, step, numbers
        FROM taken
    """)


def _list_used_columns() -> None:
    """Earlier runs did not record the columns that they ignored."""
    op.execute("""
        INSERT INTO dbcluster_private.run_columns
        SELECT run_id, row_number() OVER (PARTITION BY run_id ORDER BY part, position), name, role,
            treatment, 'it was named, or was the default'
        FROM dbcluster_private.runs r JOIN dbcluster.jobs j ON j.id = r.run_id,
        LATERAL (
            VALUES (1, 0::bigint, r.key, 'key', NULL), (4, 0, j.truth, 'truth', NULL),
                (5, 0, r.labels, 'labels', NULL)
            UNION ALL
            SELECT 2, position, name, 'feature', CASE WHEN log THEN 'log' END
            FROM dbcluster_private.features WHERE run_id = r.run_id
            UNION ALL
            SELECT 3, position, name, 'described', NULL
            FROM jsonb_array_elements_text(r.options -> 'describe')
                WITH ORDINALITY AS _ (name, position)
        ) AS _ (part, position, name, role, treatment)
        WHERE name IS NOT NULL
    """)
