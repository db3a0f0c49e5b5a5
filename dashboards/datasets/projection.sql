-- A sample of the rows of the published version's fit. Superset's scatter plot merges rows of
-- equal x, so each is nudged by an amount too small to see.
SELECT model, segment_id, colour_number, segment_name AS segment, y,
    x + (abs(x) + 1e-6) * 1e-12 * row_number() OVER (PARTITION BY model, x ORDER BY y) AS x
FROM dbcluster.projections
JOIN (SELECT model, run_id, cluster, colour_number FROM dbcluster.current_segments) AS colours USING (model, run_id, cluster)
