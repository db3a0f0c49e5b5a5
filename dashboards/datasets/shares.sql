-- Each segment's share in every fit and scoring.
SELECT c.model, finished_at, segment_name AS segment, share
FROM dbcluster.clusters c
JOIN dbcluster.runs USING (run_id)
WHERE c.model IS NOT NULL
