-- Each row's newest label under a model's published version: the labels of the model's newest run,
-- and in `members` those that earlier runs gave to rows which it lacks. So a run that covers every
-- row writes its labels just once. Whoever calls a function that writes holds the model's row lock.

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

-- Both tables under one numbering. A join reaches the indexes under a UNION ALL only while no
-- branch has a WHERE clause or a join of its own.
CREATE OR REPLACE VIEW dbcluster_private.shelved_labels WITH (security_invoker) AS
SELECT run_id AS shelf, run_id, key_int, key_uuid, key_text, cluster, distance FROM dbcluster_private.labels
UNION ALL
SELECT shelf, run_id, key_int, key_uuid, key_text, cluster, distance FROM dbcluster_private.members;

CREATE OR REPLACE FUNCTION dbcluster_private.key_column(run bigint)
RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT 'key_' || replace(key_kind, 'decimal', 'text') FROM dbcluster_private.runs WHERE run_id = run
);

CREATE OR REPLACE FUNCTION dbcluster_private.clear_members(model_name text)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    DELETE FROM members
    WHERE shelf = (SELECT -published_run FROM models WHERE model = model_name)
      AND (key_int IS NOT NULL OR key_uuid IS NOT NULL OR key_text IS NOT NULL)
$$;

-- Keeps an earlier run's labels for the rows that have no newer one. Statistics can't know these
-- row counts, so here and below nested loops are ruled out.
CREATE OR REPLACE FUNCTION dbcluster_private.add_members(model_name text, run bigint)
RETURNS void LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_nestloop = off SET jit = off SET work_mem = '128MB' AS $$
DECLARE
    state constant models := (SELECT m FROM models m WHERE model = model_name);
BEGIN
    EXECUTE format($sql$
        INSERT INTO members
        SELECT $4, run_id, key_int, distance, cluster, $1, key_uuid, key_text
        FROM labels l
        WHERE run_id = $2 AND l.%1$I IS NOT NULL AND NOT EXISTS (
            SELECT FROM shelved_labels newer
            WHERE shelf IN ($3, $4) AND newer.%1$I = l.%1$I AND newer.%1$I IS NOT NULL)
    $sql$, key_column(run)) USING model_name, run, state.newest_run, -state.published_run;
END
$$;

-- Publishes a version, or works out its rows' labels anew.
CREATE OR REPLACE FUNCTION dbcluster_private.publish_run(model_name text, run bigint)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    newest_first constant bigint[] := ARRAY(
        SELECT run_id FROM runs WHERE run_id = run OR (base_run = run AND task = 'score') ORDER BY run_id DESC);
    earlier bigint;
BEGIN
    PERFORM clear_members(model_name);
    UPDATE models SET published_run = run, newest_run = newest_first[1] WHERE model = model_name;
    FOREACH earlier IN ARRAY newest_first[2:] LOOP
        PERFORM add_members(model_name, earlier);
    END LOOP;
END
$$;

-- Brings in a scoring by the published version, which labelled `n_known` rows that had a label.
CREATE OR REPLACE FUNCTION dbcluster_private.publish_scoring(model_name text, run bigint, n_known bigint)
RETURNS void LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_nestloop = off SET jit = off SET work_mem = '128MB' AS $$
DECLARE
    state constant models := (SELECT m FROM models m WHERE model = model_name);
    n_returned bigint;
BEGIN
    IF run < state.newest_run THEN
        PERFORM publish_run(model_name, state.published_run);
        RETURN;
    END IF;
    EXECUTE format($sql$
        DELETE FROM members m USING labels l
        WHERE m.shelf = $1 AND l.run_id = $2 AND l.%1$I = m.%1$I AND l.%1$I IS NOT NULL AND m.%1$I IS NOT NULL
    $sql$, key_column(run)) USING -state.published_run, run;
    GET DIAGNOSTICS n_returned = ROW_COUNT;
    UPDATE models SET newest_run = run WHERE model = model_name;
    IF n_known - n_returned < (SELECT n_rows FROM runs WHERE run_id = state.newest_run) THEN
        PERFORM add_members(model_name, state.newest_run);
    END IF;
END
$$;

-- How a run's rows are spread over the clusters of an earlier version; NULL for rows that it lacks.
CREATE OR REPLACE FUNCTION dbcluster_private.member_overlap(earlier bigint, run bigint)
RETURNS TABLE (earlier_cluster integer, cluster integer, count bigint) LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET enable_nestloop = off SET jit = off SET work_mem = '128MB' AS $$
BEGIN
    RETURN QUERY EXECUTE format($sql$
        SELECT e.cluster, l.cluster, count(*)
        FROM labels l
        LEFT JOIN shelved_labels e ON e.shelf IN ($1, $2) AND e.%1$I = l.%1$I AND e.%1$I IS NOT NULL
        WHERE l.run_id = $3 AND l.%1$I IS NOT NULL
        GROUP BY 1, 2
    $sql$, key_column(run))
    USING coalesce((SELECT newest_run FROM models WHERE published_run = earlier), earlier), -earlier, run;
END
$$;
