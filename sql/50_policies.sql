-- Who sees which rows. The schema's owner, which the worker logs in as, sees all of them.
-- `migrate` has dropped the policies that were there before.

-- The models that the current role owns, or that are shared with it.
CREATE OR REPLACE FUNCTION dbcluster_private.visible_models()
RETURNS text[] LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN ARRAY(SELECT model FROM models);
END
$$;

-- A policy reads each of these once, into a hash table. They are declared to cost next to nothing,
-- as the planner would charge for them again at every lookup. They go by the indexes, so that other
-- people's runs cost nothing.
CREATE OR REPLACE FUNCTION dbcluster_private.visible_runs()
RETURNS SETOF bigint LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1 ROWS 1
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY SELECT run_id FROM runs;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.visible_key_lists()
RETURNS SETOF bigint LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1 ROWS 1
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY SELECT unnest(ARRAY[keyset, key_list]) FROM runs;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.own_or_predicting_runs()
RETURNS SETOF bigint LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1 ROWS 1
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY SELECT run_id FROM runs
    WHERE holder_id = ANY ((SELECT my_roles())::integer[])
       OR algorithm IN (SELECT name FROM algorithms WHERE traits -> 'predicts' = 'true');
END
$$;

-- PostgreSQL tests a reader's own cheap conditions before a dearer policy, and EXPLAIN ANALYZE then
-- shows whether any hidden row passed them. So each policy on names, keys or figures must cost no
-- more than one comparison, or start with a guard that says the same and is declared to.
CREATE OR REPLACE FUNCTION dbcluster_private.is_among(value anyelement, list anyarray)
RETURNS boolean LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 0.1 AS $$
BEGIN
    RETURN value OPERATOR(pg_catalog.=) ANY (list);
END
$$;

DO $$
DECLARE
    -- In this form a guard leaves the planner's estimates as they are.
    guard constant text := 'CASE WHEN %s THEN true END IS NOT NULL AND (%s)';
    -- As subqueries, these are worked out once in a query, and not for each row.
    mine constant text := ' = ANY ((SELECT my_roles())::integer[])';
    of_visible_model constant text := 'model = ANY ((SELECT visible_models())::text[])';
    secured record;
BEGIN
    FOR secured IN
        WITH rules (table_id, visible) AS (
            VALUES
                -- The statement that inserts a role's first job can't yet see the role's id, and
                -- RETURNING must pass this check. No stored job lacks its role.
                ('dbcluster.jobs'::regclass, 'holder_id NOT IN (SELECT id FROM roles WHERE NOT id' || mine || ')'),
                ('inputs', 'is_among(job_id, ARRAY(SELECT id FROM dbcluster.jobs))'),
                -- A team may see what its member submitted, but not the rows that were read for it.
                ('chunks', 'EXISTS (SELECT FROM dbcluster.jobs WHERE id = job_id AND owner_id' || mine || ')'),
                ('shares', 'owner_id' || mine || ' OR role_id' || mine),
                ('models', 'owner_id' || mine || ' OR model IN (SELECT model FROM shares)'),
                ('runs', format(guard, 'is_among(holder_id, (SELECT my_roles())) OR is_among(model, (SELECT visible_models()))',
                    'holder_id' || mine || ' OR ' || of_visible_model)),
                ('segments', 'model IN (SELECT unnest(visible_models()))'),
                -- Anchors with a key are copies of source rows. A share gives only the few that
                -- predict() reads.
                ('anchors', 'run_id IN (SELECT visible_runs()) AND (row_key IS NULL OR run_id IN (SELECT own_or_predicting_runs()))'),
                -- An array is a condition of the index scan. Were it a filter after the scan, EXPLAIN
                -- ANALYZE would count the rows removed, and so tell which keys others have.
                ('keys', format(guard, 'key_list IN (SELECT visible_key_lists())', 'key_list = ANY (ARRAY(SELECT DISTINCT visible_key_lists()))')),
                ('keysets', 'keyset IN (SELECT visible_key_lists())'),
                ('key_blocks', 'keyset IN (SELECT visible_key_lists())'),
                ('keyset_claims', 'false'),
                ('keysets_to_sweep', 'false'),
                ('roles', 'true'),
                ('workers', 'true'),
                ('algorithms', 'true'),
                ('options', 'true'),
                ('installation', 'true'),
                ('alembic_version', 'true')
        )
        -- Every other table holds results, and follows its run.
        SELECT oid::regclass AS table_id, coalesce(visible, 'run_id IN (SELECT visible_runs())') AS visible
        FROM pg_class
        LEFT JOIN rules ON table_id = oid
        WHERE relkind = 'r' AND (relnamespace = 'dbcluster_private'::regnamespace OR visible IS NOT NULL)
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', secured.table_id);
        EXECUTE format('CREATE POLICY visible ON %s FOR SELECT USING (%s)', secured.table_id, secured.visible);
        -- Backups are made by this role's members, and must be whole.
        EXECUTE format('CREATE POLICY backup ON %s FOR SELECT TO pg_read_all_data USING (true)', secured.table_id);
    END LOOP;
END
$$;

CREATE POLICY submit ON dbcluster.jobs FOR INSERT WITH CHECK (owner = current_user);

-- Input can be added to a job only by the transaction that submits it.
CREATE OR REPLACE FUNCTION dbcluster_private.is_being_submitted(job bigint)
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM dbcluster.jobs WHERE id = job AND submitted_in = pg_current_xact_id_if_assigned());

CREATE POLICY submit ON dbcluster_private.chunks FOR INSERT WITH CHECK (is_being_submitted(job_id));

CREATE POLICY submit ON dbcluster_private.inputs FOR INSERT WITH CHECK (is_being_submitted(job_id));
