-- What the views are built from, so that a query's cost follows its answer.
--
-- Statistics never know the newest run, and a run may have ten rows or ten million. A planner that
-- guesses too low joins in quadratic time, and one that guesses too high scans everybody's results
-- or spends seconds on JIT compiling. So the views leave it little to guess. Each starts from
-- `shown_runs`, finds a run's rows by an index, and looks the rest up by primary key. See also
-- 45_statistics.sql.

CREATE OR REPLACE FUNCTION dbcluster_private.costly_zero(run bigint)
RETURNS integer LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 2000 AS 'BEGIN RETURN 0; END';

-- Every run. The two conditions always hold, but the planner thinks that each keeps one run in 200.
-- So it prices a query over a model's whole history like one over a single run. The second seems
-- costly, so that going through all runs still looks worse than looking up the right ones.
CREATE OR REPLACE VIEW dbcluster_private.shown_runs WITH (security_invoker) AS
SELECT run_id, model, version, is_published, task, finished_at, base_run, algorithm, k, n_rows, n_fitted, axes,
    keyset, key_list
FROM dbcluster_private.runs
WHERE run_id * 0 = 0 AND dbcluster_private.costly_zero(run_id) = 0;

-- These functions are inlined. As aggregates they give exactly one row, so in a LEFT JOIN the
-- planner can only look that row up, and drops the join from a query that doesn't use it.
-- Segment -1 is the noise.
CREATE OR REPLACE FUNCTION dbcluster_private.name_of(of_model text, segment integer)
RETURNS TABLE (segment_name text) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT CASE WHEN segment = -1 THEN 'noise' ELSE min(segment_name) END
    FROM dbcluster_private.segments WHERE model = of_model AND segment_id = segment;
END;

CREATE OR REPLACE FUNCTION dbcluster_private.segment_of(of_model text, run bigint, number integer)
RETURNS TABLE (segment_id integer, segment_name text) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT CASE WHEN of_model IS NOT NULL THEN coalesce(min(c.segment_id), -1) END,
        CASE WHEN of_model IS NOT NULL THEN coalesce(min(s.segment_name), 'noise') END
    FROM dbcluster_private.clusters c, LATERAL (
        SELECT segment_name FROM dbcluster_private.segments WHERE model = of_model AND segment_id = c.segment_id OFFSET 0
    ) AS s
    WHERE c.run_id = run AND c.cluster = number;
END;

-- All NULL for number 0, which is the whole run.
CREATE OR REPLACE FUNCTION dbcluster_private.group_of(run bigint, number integer)
RETURNS TABLE (group_value text, algorithm text, k integer, n_rows bigint, last_leaf bigint)
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT min(group_value), min(algorithm), min(k), min(n_rows), min(nodes_before + n_fitted)
    FROM dbcluster_private.groups WHERE run_id = run AND group_number = number;
END;

-- The names of the elements of a group's centres.
CREATE OR REPLACE FUNCTION dbcluster_private.dimensions_of(run bigint, number integer)
RETURNS TABLE (names text[]) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT array_agg(dimension ORDER BY position, element)
    FROM dbcluster_private.features, unnest(dimensions) WITH ORDINALITY AS _ (dimension, element)
    WHERE run_id = run AND group_number = number;
END;

-- The names that a chart needs beside a cluster's number.
CREATE OR REPLACE VIEW dbcluster_private.named_clusters WITH (security_invoker) AS
SELECT r.model, r.version, r.is_published, s.segment_name, c.*
FROM dbcluster_private.shown_runs r
JOIN dbcluster_private.clusters c USING (run_id)
LEFT JOIN dbcluster_private.name_of(r.model, c.segment_id) s ON true;
