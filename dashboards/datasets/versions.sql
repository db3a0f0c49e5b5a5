-- Each version's fit.
SELECT model, version,
    CASE WHEN is_published THEN 'published'
        WHEN EXISTS (SELECT 1 FROM dbcluster.segment_history h WHERE h.run_id = r.run_id) THEN 'replaced'
        ELSE 'held back' END AS state,
    finished_at AS fitted, algorithm AS method, k AS segments, n_rows AS labelled, n_excluded AS left_out,
    coalesce(structure, '') AS verdict,
    (SELECT value FROM dbcluster.metrics m WHERE m.run_id = r.run_id AND metric = 'silhouette') AS silhouette
FROM dbcluster.runs r
WHERE task = 'fit' AND model IS NOT NULL
