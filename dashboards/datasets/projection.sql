-- A sample of the published version's rows. Superset's scatter plot merges rows of equal x, so
-- each is nudged by an amount too small to see.
SELECT model, segment_name AS segment, y,
    x + (abs(x) + 1e-6) * 1e-12 * row_number() OVER (PARTITION BY model, x ORDER BY y) AS x
FROM dbcluster.projections
WHERE is_published
