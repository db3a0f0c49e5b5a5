-- Each segment's share in every fit and scoring.
SELECT c.model, finished_at, coalesce(segment_name, 'noise') AS segment, share
FROM dbcluster.clusters c
JOIN dbcluster.runs USING (run_id)
WHERE c.model IS NOT NULL
