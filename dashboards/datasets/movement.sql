-- Of the rows that had a segment before each run, the share that left it.
SELECT model, finished_at,
    sum(CASE WHEN from_segment_id <> to_segment_id THEN count ELSE 0 END)::float8 / sum(count) AS moved
FROM dbcluster.transitions
WHERE from_segment_id IS NOT NULL
GROUP BY model, run_id, finished_at
