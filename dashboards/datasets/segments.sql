-- The segments of the published version, as fitted.
SELECT c.model, c.segment_name AS segment, size, share, description,
    s.value AS silhouette, condition, "precision", coverage
FROM dbcluster.clusters c
LEFT JOIN dbcluster.rules r ON r.run_id = c.run_id AND r.cluster = c.cluster
LEFT JOIN dbcluster.cluster_metrics s ON s.run_id = c.run_id AND s.cluster = c.cluster AND s.metric = 'silhouette'
WHERE c.is_published
