-- Each version's fit and its measures.
SELECT r.model, r.version, CASE WHEN r.is_published THEN 'yes' ELSE '' END AS published,
    finished_at AS fitted, algorithm, k AS segments, n_rows AS labelled, n_excluded AS excluded,
    max(value) FILTER (WHERE metric = 'silhouette') AS silhouette,
    max(value) FILTER (WHERE metric = 'davies_bouldin') AS "Davies-Bouldin"
FROM dbcluster.runs r
LEFT JOIN dbcluster.metrics USING (run_id)
WHERE task = 'fit' AND r.model IS NOT NULL
GROUP BY r.model, r.version, r.is_published, finished_at, algorithm, k, n_rows, n_excluded
