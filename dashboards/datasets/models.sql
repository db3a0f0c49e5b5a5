-- Each model's published version.
SELECT model, version, k, n_rows,
    (SELECT value FROM dbcluster.metrics WHERE run_id = m.run_id AND metric = 'silhouette') AS silhouette
FROM dbcluster.models m
WHERE version IS NOT NULL
