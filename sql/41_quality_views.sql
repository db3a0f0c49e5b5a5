-- How good a run is, and what its clusters mean.

CREATE OR REPLACE VIEW dbcluster.metrics WITH (security_invoker) AS
SELECT run_id, metric, value, CASE WHEN sample_size IS NULL THEN 'exact' ELSE 'sampled' END AS method,
    sample_size, note, model, version, is_published
FROM dbcluster_private.metrics
JOIN dbcluster_private.shown_runs USING (run_id);

CREATE OR REPLACE VIEW dbcluster.group_metrics WITH (security_invoker) AS
SELECT run_id, group_value, metric, value::float8 AS value, model, version, is_published
FROM dbcluster_private.shown_runs
JOIN dbcluster_private.groups USING (run_id), jsonb_each_text(metrics) AS _ (metric, value);

CREATE OR REPLACE VIEW dbcluster.cluster_metrics WITH (security_invoker) AS
SELECT run_id, cluster, metric, nullif(per_cluster[cluster], 'NaN') AS value,
    CASE WHEN sample_size IS NULL THEN 'exact' ELSE 'sampled' END AS method,
    model, version, is_published, segment_id, segment_name
FROM dbcluster_private.metrics
JOIN dbcluster_private.named_clusters USING (run_id)
WHERE per_cluster IS NOT NULL;

CREATE OR REPLACE VIEW dbcluster.contingency WITH (security_invoker) AS
SELECT run_id, cluster, class, count FROM dbcluster_private.contingency;

CREATE OR REPLACE VIEW dbcluster.k_scores WITH (security_invoker) AS
SELECT run_id, s.k, metric, value, s.k = coalesce(g.k, r.k) AS chosen, g.group_value
FROM dbcluster_private.k_scores s
JOIN dbcluster_private.shown_runs r USING (run_id)
LEFT JOIN dbcluster_private.group_of(run_id, group_number) g ON true;

CREATE OR REPLACE VIEW dbcluster.candidates WITH (security_invoker) AS
SELECT run_id, c.algorithm, c.k, score, c.algorithm = coalesce(g.algorithm, r.algorithm) AS chosen, g.group_value
FROM dbcluster_private.candidates c
JOIN dbcluster_private.shown_runs r USING (run_id)
LEFT JOIN dbcluster_private.group_of(run_id, group_number) g ON true;

CREATE OR REPLACE VIEW dbcluster.warnings WITH (security_invoker) AS
SELECT run_id, code, message, model, version, is_published
FROM dbcluster_private.warnings
JOIN dbcluster_private.shown_runs USING (run_id);

CREATE OR REPLACE VIEW dbcluster.profiles WITH (security_invoker) AS
SELECT run_id, cluster, feature, category, mean, median, overall_mean, effect, rank, typical, described,
    model, version, is_published, segment_id, segment_name, n_values, share_of_total,
    dbcluster_private.figure_text(mean, dbcluster_private.kind_of(typical, category)) AS mean_text,
    dbcluster_private.figure_text(overall_mean, dbcluster_private.kind_of(typical, category)) AS overall_text
FROM dbcluster_private.profiles
JOIN dbcluster_private.shown_runs USING (run_id)
LEFT JOIN dbcluster_private.segment_of(model, run_id, cluster) ON true;

CREATE OR REPLACE VIEW dbcluster.rules WITH (security_invoker) AS
SELECT run_id, cluster, condition, precision, coverage,
    model, version, is_published, segment_id, segment_name
FROM dbcluster_private.rules
JOIN dbcluster_private.shown_runs USING (run_id)
LEFT JOIN dbcluster_private.segment_of(model, run_id, cluster) ON true;

CREATE OR REPLACE VIEW dbcluster.exemplars WITH (security_invoker) AS
SELECT run_id, cluster, kind, rank, row_key, distance,
    model, version, is_published, segment_id, segment_name
FROM dbcluster_private.exemplars
JOIN dbcluster_private.shown_runs USING (run_id)
LEFT JOIN dbcluster_private.segment_of(model, run_id, cluster) ON true;

CREATE OR REPLACE VIEW dbcluster.projections WITH (security_invoker) AS
SELECT run_id, cluster, row_key, x, y, silhouette, axes[1] AS x_name, axes[2] AS y_name,
    model, version, is_published, segment_id, segment_name, group_value
FROM dbcluster_private.projections
JOIN dbcluster_private.shown_runs USING (run_id)
LEFT JOIN dbcluster_private.segment_of(model, run_id, cluster) ON true;
