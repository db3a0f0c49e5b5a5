-- Each model's published version. With no choice in its filter, Superset would load for ever.
SELECT coalesce(model, '(none shared)') AS model, version, k, n_rows,
    (SELECT value FROM dbcluster.metrics WHERE run_id = m.run_id AND metric = 'silhouette') AS silhouette
FROM (SELECT 1) AS at_least_one_row
LEFT JOIN dbcluster.models m ON version IS NOT NULL
