-- Keeps `members`, the table behind current_assignments. Most rows keep their segment from run to
-- run, so only the differences are written. Callers hold the model's row lock.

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
RETURNS text LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN (SELECT key_column FROM dbcluster.runs WHERE run_id = run);
END
$$;

-- By cluster number.
CREATE OR REPLACE FUNCTION dbcluster_private.segment_ids(run bigint)
RETURNS integer[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT segment_id FROM dbcluster_private.clusters WHERE run_id = run ORDER BY cluster);

CREATE OR REPLACE FUNCTION dbcluster_private.clear_members(model_name text)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    DELETE FROM members
    WHERE model = model_name AND (key_int IS NOT NULL OR key_uuid IS NOT NULL OR key_text IS NOT NULL)
$$;

-- Makes a run the model's newest. A member that it lacks stays after a scoring, and goes after a
-- fit. Gives what member_overlap() would have given before, as that comes at no cost.
CREATE OR REPLACE FUNCTION dbcluster_private.add_members(model_name text, run bigint)
RETURNS TABLE (segment_id integer, cluster integer, count bigint) LANGUAGE plpgsql
SET search_path FROM CURRENT SET jit = off SET work_mem = '128MB' SET enable_mergejoin = off AS $$
DECLARE
    previous constant bigint := (
        SELECT newest_run FROM models, runs WHERE models.model = model_name AND run_id = run AND task = 'score');
BEGIN
    UPDATE models SET newest_run = run WHERE model = model_name;
    RETURN QUERY EXECUTE format($sql$
        WITH changes AS (
            SELECT m.ctid AS place, m.segment_id AS old_segment_id, l.*
            FROM (
                SELECT ctid, * FROM members
                WHERE model = $1 AND (key_int IS NOT NULL OR key_uuid IS NOT NULL OR key_text IS NOT NULL)
            ) AS m
            FULL JOIN (
                SELECT %1$I, cluster, coalesce($4[cluster], -1) AS segment_id,
                    cluster = -1 OR coalesce(distance > $5[cluster], false) AS is_outlier
                FROM labels WHERE run_id = $2 AND %1$I IS NOT NULL
            ) AS l USING (%1$I)
            WHERE CASE WHEN l.cluster IS NULL THEN m.run_id IS NULL OR $3 IS NULL
                ELSE (m.segment_id, m.is_outlier, m.run_id) IS DISTINCT FROM (l.segment_id, l.is_outlier, NULL) END
        ), gone AS (
            DELETE FROM members m USING changes c WHERE m.ctid = place AND c.cluster IS NULL AND $3 IS NULL
        ), changed AS (
            UPDATE members m
            SET segment_id = coalesce(c.segment_id, m.segment_id), is_outlier = coalesce(c.is_outlier, m.is_outlier),
                run_id = CASE WHEN c.cluster IS NULL THEN $3 END
            FROM changes c WHERE m.ctid = place AND (c.cluster IS NOT NULL OR $3 IS NOT NULL)
        ), joined AS (
            INSERT INTO members (model, %1$I, segment_id, is_outlier)
            SELECT $1, %1$I, segment_id, is_outlier FROM changes WHERE place IS NULL
        ), moves (segment_id, cluster, n) AS (
            SELECT old_segment_id, cluster, count(*) FROM changes
            WHERE cluster IS NOT NULL AND old_segment_id IS DISTINCT FROM segment_id GROUP BY 1, 2
        )
        -- A cluster's rows that did not move to it were there before.
        SELECT * FROM moves
        UNION ALL
        SELECT coalesce($4[cluster], -1), cluster, sum(n)::bigint
        FROM (
            SELECT cluster, size AS n FROM clusters WHERE run_id = $2
            UNION ALL SELECT -1, n_rows FROM runs WHERE run_id = $2
            UNION ALL SELECT -1, -size FROM clusters WHERE run_id = $2
            UNION ALL SELECT cluster, -n FROM moves
        ) AS counts
        GROUP BY cluster HAVING sum(n) > 0
    $sql$, key_column(run))
    USING model_name, run, previous, segment_ids(run),
        ARRAY(SELECT c.reach FROM clusters c WHERE c.run_id = run ORDER BY c.cluster);
END
$$;

-- Publishes a version, or works out its rows' segments anew.
CREATE OR REPLACE FUNCTION dbcluster_private.publish_run(model_name text, run bigint)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    labelling bigint;
BEGIN
    UPDATE models SET published_run = run, segment_ids = segment_ids(run) WHERE model = model_name;
    FOR labelling IN
        SELECT run_id FROM runs WHERE run_id = run OR (base_run = run AND task = 'score') ORDER BY run_id
    LOOP
        PERFORM add_members(model_name, labelling);
    END LOOP;
END
$$;

-- How a run's rows are spread over their present segments; NULL for rows that have none. While
-- nothing is published, the fit `draft` gives those segments.
CREATE OR REPLACE FUNCTION dbcluster_private.member_overlap(model_name text, run bigint, draft bigint)
RETURNS TABLE (segment_id integer, cluster integer, count bigint) LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET jit = off SET work_mem = '128MB'
SET enable_mergejoin = off SET enable_nestloop = off AS $$  -- statistics can't know these row counts
BEGIN
    RETURN QUERY EXECUTE format($sql$
        SELECT m.segment_id, l.cluster, count(*)
        FROM labels l
        LEFT JOIN (
            SELECT %1$I, segment_id FROM members WHERE model = $1 AND %1$I IS NOT NULL
            UNION ALL
            SELECT %1$I, coalesce($4[cluster], -1) FROM labels WHERE run_id = $3 AND %1$I IS NOT NULL
        ) AS m USING (%1$I)
        WHERE l.run_id = $2 AND l.%1$I IS NOT NULL
        GROUP BY 1, 2
    $sql$, key_column(run)) USING model_name, run, draft, segment_ids(draft);
END
$$;
