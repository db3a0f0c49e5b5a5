"""What each model's whole population did, and which version was published when.

sql/35_history.sql keeps these tables, and counts the flows of the runs that are already stored.
"""

from alembic import op

revision = "0012"
down_revision = "0011"

RUN_ID = "run_id bigint NOT NULL REFERENCES dbcluster_private.runs ON DELETE CASCADE"


def upgrade() -> None:
    op.execute(f"""
        ALTER TABLE dbcluster_private.segments ADD colour_number integer;

        -- A version's fit and scorings, each of which lays its labels over the one before.
        CREATE TABLE dbcluster_private.labellings (
            {RUN_ID} PRIMARY KEY,
            previous_run bigint,
            is_partial   boolean NOT NULL
        );

        -- All rows that have a label after a labelling, by their segment before and after it.
        -- `n_scored` of them were in the run, and the others kept their label.
        CREATE TABLE dbcluster_private.flows (
            {RUN_ID},
            from_segment_id integer,  -- NULL for rows that had no label
            to_segment_id   integer NOT NULL,
            count           bigint NOT NULL,
            n_scored        bigint NOT NULL
        );
        CREATE UNIQUE INDEX flows_by_run ON dbcluster_private.flows
            (run_id, from_segment_id, to_segment_id) NULLS NOT DISTINCT;

        -- The periods in which a version was the published one.
        CREATE TABLE dbcluster_private.publications (
            {RUN_ID},
            published_at timestamptz,
            replaced_at  timestamptz,
            PRIMARY KEY (run_id, published_at)
        );
    """)
    _infer_publications()


def _infer_publications() -> None:
    """Calls of publish() were not recorded, so each is dated by the first sign of it."""
    op.execute("""
        WITH signs (model, run_id, seen_at) AS (
            SELECT model, run_id, finished_at FROM runs r
            WHERE task = 'fit' AND model IS NOT NULL
              AND options -> 'publish' IS DISTINCT FROM 'false'
              AND NOT EXISTS (
                  SELECT FROM warnings WHERE run_id = r.run_id AND code = 'not_published')
            UNION ALL
            -- A scoring has transitions if its version was the published one when it ended.
            SELECT model, base_run, finished_at - interval '1 microsecond' FROM runs r
            WHERE task = 'score' AND EXISTS (SELECT FROM transitions WHERE run_id = r.run_id)
            UNION ALL
            SELECT model, published_run, greatest(now(), max(finished_at) + interval '1 second')
            FROM models JOIN runs USING (model) WHERE published_run IS NOT NULL GROUP BY 1, 2
        ), compared AS (
            SELECT *, lag(run_id) OVER (PARTITION BY model ORDER BY seen_at) AS before FROM signs
        )
        INSERT INTO publications
        SELECT run_id, seen_at, lead(seen_at) OVER (PARTITION BY model ORDER BY seen_at)
        FROM compared WHERE run_id IS DISTINCT FROM before
        ON CONFLICT DO NOTHING
    """)
