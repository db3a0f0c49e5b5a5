-- What the planner is told about the result tables, in place of what ANALYZE would find. Averages
-- over everybody's runs say nothing about the one that a query reads, and they grow until every
-- query is priced for JIT compiling. These figures give the same plans at any size.

DO $$
DECLARE
    told record;
BEGIN
    FOR told IN
        SELECT attrelid::regclass AS table_id, attname, setting
        FROM pg_attribute JOIN pg_class ON oid = attrelid, LATERAL (
            SELECT CASE
                -- An unseen kind of key would pass for NULL throughout, and a join to it for empty.
                WHEN relname = 'keys' AND attname LIKE 'key\_%' AND attname <> 'key_list' THEN 'STATISTICS 0'
                WHEN relname = 'runs' AND attname IN ('keyset', 'key_list') THEN 'STATISTICS 0'
                -- 33,000 keys to a list. With far fewer, a join to some dozen keys would read the whole
                -- list. With far more, a query for a small run would be compiled.
                WHEN relname = 'keys' AND attname = 'key_list' THEN '(n_distinct = -0.00003)'
                -- Rows repeat the lookups of their neighbours, so caching them pays.
                WHEN relname = 'keys' THEN '(n_distinct = 2)'
                WHEN relname IN ('label_blocks', 'current_blocks') AND attnum > 2 THEN '(n_distinct = 1)'
                -- Many points share a cluster, so caching its name pays.
                WHEN relname = 'projections' AND attname = 'run_id' THEN '(n_distinct = -0.002)'
                WHEN relname = 'projections' AND attname = 'cluster' THEN '(n_distinct = 2)'
                -- 50 rows to a run, or to a model, in every other table.
                WHEN relname NOT IN ('jobs', 'runs', 'models', 'shares') AND attname IN ('run_id', 'model') THEN '(n_distinct = -0.02)'
                -- Estimates would give away other people's names and figures. These columns hold none.
                WHEN relname IN ('roles', 'workers', 'algorithms', 'options') THEN NULL
                WHEN attname IN ('model', 'owner', 'task', 'status', 'algorithm', 'metric') THEN NULL
                WHEN atttypid = ANY ('{text, name, float8, bytea}'::regtype[]) THEN 'STATISTICS 0'
            END
        ) AS _ (setting)
        WHERE (relnamespace = 'dbcluster_private'::regnamespace OR oid = 'dbcluster.jobs'::regclass)
          AND relkind = 'r' AND attnum > 0 AND setting IS NOT NULL
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET %s', told.table_id, told.attname, told.setting);
    END LOOP;
END
$$;

-- The figures above count only once a table has been analysed, and autovacuum may come late or
-- never. So each job analyses the tables that have doubled since. A small sample is enough.
CREATE OR REPLACE FUNCTION dbcluster_private.refresh_statistics(of_all boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT SET default_statistics_target = 1 AS $$
DECLARE
    outgrown regclass;
BEGIN
    FOR outgrown IN
        SELECT oid FROM pg_class, pg_relation_size(oid) AS n_bytes
        WHERE oid = ANY (ARRAY(
                SELECT objid FROM pg_depend WHERE refobjid = 'dbcluster_private'::regnamespace))
          AND relkind = 'r' AND relname NOT IN ('chunks', 'inputs', 'keyset_claims', 'keysets_to_sweep') AND n_bytes > 0
          AND (of_all OR n_bytes > 2 * relpages::bigint * current_setting('block_size')::integer
               OR NOT EXISTS (SELECT FROM pg_stats WHERE schemaname = 'dbcluster_private' AND tablename = relname OFFSET 0))
    LOOP
        EXECUTE format('ANALYZE (SKIP_LOCKED) %s', outgrown);
    END LOOP;
END
$$;

SELECT refresh_statistics(of_all => true);
