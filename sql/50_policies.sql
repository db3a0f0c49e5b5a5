-- Who sees which rows. The schema's owner, which the worker logs in as, sees all of them.

DO $$
DECLARE
    secured record;
BEGIN
    FOR secured IN
        WITH rules (table_id, visible) AS (
            VALUES
                ('dbcluster.jobs'::regclass, 'acts_as(owner)'),
                ('inputs', 'EXISTS (SELECT FROM dbcluster.jobs WHERE id = job_id)'),
                ('chunks', 'EXISTS (SELECT FROM dbcluster.jobs WHERE id = job_id)'),
                ('shares', 'acts_as(owner) OR acts_as(role)'),
                ('models', 'acts_as(owner) OR EXISTS (SELECT FROM shares s WHERE s.model = models.model)'),
                ('runs', 'CASE WHEN model IS NULL THEN acts_as(owner) ELSE model IN (SELECT model FROM models) END'),
                ('segments', 'model IN (SELECT model FROM models)'),
                ('members', 'model IN (SELECT model FROM models)'),
                ('workers', 'true'),
                ('algorithms', 'true'),
                ('options', 'true'),
                ('installation', 'true'),
                ('alembic_version', 'true')
        )
        -- Every other table holds results, and follows its run. Under IN, which is priced lower, the
        -- planner would scan whole runs where a join needs a few keys.
        SELECT oid::regclass AS table_id,
            coalesce(visible, format('EXISTS (SELECT FROM runs r WHERE r.run_id = %I.run_id)', relname)) AS visible
        FROM pg_class
        LEFT JOIN rules ON table_id = oid
        WHERE relkind = 'r' AND (relnamespace = 'dbcluster_private'::regnamespace OR visible IS NOT NULL)
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', secured.table_id);
        EXECUTE format('DROP POLICY IF EXISTS visible ON %s', secured.table_id);
        EXECUTE format('CREATE POLICY visible ON %s FOR SELECT USING (%s)', secured.table_id, secured.visible);
    END LOOP;
END
$$;

DROP POLICY IF EXISTS submit ON dbcluster.jobs;
CREATE POLICY submit ON dbcluster.jobs FOR INSERT WITH CHECK (owner = current_user);

-- Input can be added to a job only by the transaction that submits it.
CREATE OR REPLACE FUNCTION dbcluster_private.is_being_submitted(job bigint)
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM dbcluster.jobs WHERE id = job AND submitted_in = pg_current_xact_id_if_assigned());

DROP POLICY IF EXISTS submit ON dbcluster_private.chunks;
CREATE POLICY submit ON dbcluster_private.chunks FOR INSERT WITH CHECK (is_being_submitted(job_id));

DROP POLICY IF EXISTS submit ON dbcluster_private.inputs;
CREATE POLICY submit ON dbcluster_private.inputs FOR INSERT WITH CHECK (is_being_submitted(job_id));
