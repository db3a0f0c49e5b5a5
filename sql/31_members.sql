-- Keeps `members`, the table behind current_assignments. Callers hold the model's row lock.

-- The labels of finished runs, with their segments. Naming the three kinds of key lets a search
-- by run alone use their partial indexes.
CREATE OR REPLACE VIEW dbcluster_private.segment_labels WITH (security_invoker) AS
SELECT l.*,
    coalesce(c.segment_id, -1) AS segment_id,
    l.cluster = -1 OR coalesce(l.distance > c.reach, false) AS is_outlier
FROM dbcluster_private.labels l
JOIN dbcluster_private.runs USING (run_id)
LEFT JOIN dbcluster_private.clusters c USING (run_id, cluster)
WHERE l.key_int IS NOT NULL OR l.key_uuid IS NOT NULL OR l.key_text IS NOT NULL;

CREATE OR REPLACE FUNCTION dbcluster_private.key_column(run bigint)
RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT 'key_' || replace(key_kind, 'decimal', 'text') FROM dbcluster_private.runs WHERE run_id = run
);

CREATE OR REPLACE FUNCTION dbcluster_private.clear_members(model_name text)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    DELETE FROM members
    WHERE model = model_name AND (key_int IS NOT NULL OR key_uuid IS NOT NULL OR key_text IS NOT NULL)
$$;

-- Brings in a run's labels, for each row that has no newer one. The statements here are planned
-- for row counts that statistics can't know yet, so nested loops are ruled out.
CREATE OR REPLACE FUNCTION dbcluster_private.add_members(model_name text, run bigint)
RETURNS void LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_nestloop = off SET jit = off SET work_mem = '64MB' AS $$
BEGIN
    EXECUTE format($sql$
        DELETE FROM members m USING labels l
        WHERE m.model = $1 AND m.run_id < $2 AND l.run_id = $2 AND l.%1$I = m.%1$I
          AND l.%1$I IS NOT NULL AND m.%1$I IS NOT NULL
    $sql$, key_column(run)) USING model_name, run;
    EXECUTE format($sql$
        INSERT INTO members
        SELECT run_id, key_int, distance, cluster, segment_id, is_outlier, $1, key_uuid, key_text
        FROM segment_labels l
        WHERE run_id = $2 AND l.%1$I IS NOT NULL AND NOT EXISTS (
            SELECT FROM members m WHERE m.model = $1 AND m.%1$I = l.%1$I AND m.%1$I IS NOT NULL)
    $sql$, key_column(run)) USING model_name, run;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.publish_run(model_name text, run bigint)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    labelling bigint;
BEGIN
    UPDATE models SET published_run = run WHERE model = model_name;
    PERFORM clear_members(model_name);
    FOR labelling IN
        SELECT run_id FROM runs WHERE run_id = run OR (base_run = run AND task = 'score') ORDER BY run_id DESC
    LOOP
        PERFORM add_members(model_name, labelling);
    END LOOP;
END
$$;

-- How a run's rows are spread over their present segments; NULL for rows that have none.
CREATE OR REPLACE FUNCTION dbcluster_private.member_overlap(model_name text, run bigint)
RETURNS TABLE (segment_id integer, cluster integer, count bigint) LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET enable_nestloop = off SET jit = off SET work_mem = '64MB' AS $$
BEGIN
    RETURN QUERY EXECUTE format($sql$
        SELECT m.segment_id, l.cluster, count(*)
        FROM labels l LEFT JOIN members m ON m.model = $1 AND m.%1$I = l.%1$I AND m.%1$I IS NOT NULL
        WHERE l.run_id = $2 AND l.%1$I IS NOT NULL
        GROUP BY 1, 2
    $sql$, key_column(run)) USING model_name, run;
END
$$;
