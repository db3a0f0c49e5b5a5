"""EXPLAIN's estimates and counts must not depend on the names and figures that others stored."""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    # sql/45_statistics.sql has no more of these gathered. Restating a column's type discards the
    # ones that it has.
    op.execute("""
        DO $$
        DECLARE
            statement text;
        BEGIN
            FOR statement IN
                SELECT format('ALTER TABLE %s ALTER %I TYPE %s',
                    attrelid::regclass, attname, atttypid::regtype)
                FROM pg_attribute JOIN pg_class ON oid = attrelid AND relkind = 'r'
                WHERE relnamespace = 'dbcluster_private'::regnamespace
                  AND pg_has_role(relowner, 'USAGE') AND attnum > 0
                  AND atttypid = ANY ('{text, name, float8}'::regtype[])
                  AND relname !~ '^(roles|workers|algorithms|options|alembic_version)$'
                  AND attname NOT IN ('model', 'owner', 'task', 'status', 'algorithm')
            LOOP
                EXECUTE statement;
            END LOOP;
        END
        $$
    """)
    # Users' views on `jobs` would forbid that, so it is analysed while those columns are blank.
    op.execute("""
        DO $$
        DECLARE
            kept constant dbcluster.jobs[] := ARRAY(SELECT j FROM dbcluster.jobs j);
        BEGIN
            UPDATE dbcluster.jobs
            SET (source, key, truth, labels, error) = (NULL, NULL, NULL, NULL, left(error, 0));
            ANALYZE dbcluster.jobs (source, key, truth, labels, error);
            UPDATE dbcluster.jobs j
            SET (source, key, truth, labels, error) = (k.source, k.key, k.truth, k.labels, k.error)
            FROM unnest(kept) AS k WHERE k.id = j.id;
        END
        $$
    """)
    # An index is searched before row security applies, and EXPLAIN counts the rows that it then
    # removes. No user's condition can search an index by an expression that is not leakproof.
    op.execute("""
        ALTER TABLE segments DROP CONSTRAINT segments_model_segment_name_key;
        CREATE UNIQUE INDEX segments_by_name ON segments (model, (segment_name || ''));
        ALTER INDEX segments_by_name ALTER 2 SET STATISTICS 0;

        ALTER TABLE distributions DROP CONSTRAINT distributions_pkey;
        CREATE INDEX distributions_by_run ON distributions (run_id);
    """)
