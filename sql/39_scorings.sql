-- What the views of movement and drift say about a scoring. Built as 39_lookups.sql describes.

CREATE OR REPLACE FUNCTION dbcluster_private.end_of(run bigint)
RETURNS TABLE (finished_at timestamptz) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT min(finished_at) FROM dbcluster_private.runs WHERE run_id = run;
END;

-- `is_current` needs no join, so a condition on it is met before anything of a run is read.
CREATE OR REPLACE VIEW dbcluster_private.shown_scorings WITH (security_invoker) AS
SELECT r.model, r.version, r.run_id, r.finished_at, r.base_run, r.algorithm, r.n_rows, r.key_list, r.task,
    r.run_id = (SELECT newest_run FROM dbcluster_private.models WHERE model = r.model) AS is_current,
    l.fitted_at, l.previous_run, l.previous_at, l.is_partial
FROM dbcluster_private.shown_runs r
LEFT JOIN LATERAL (
    SELECT min(previous_run) AS previous_run, bool_or(is_partial) AS is_partial,
        min((SELECT finished_at FROM dbcluster_private.end_of(previous_run))) AS previous_at,
        (SELECT finished_at FROM dbcluster_private.end_of(r.base_run)) AS fitted_at
    FROM dbcluster_private.labellings WHERE run_id = r.run_id
) AS l ON true
WHERE r.task = 'score';
