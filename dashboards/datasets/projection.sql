-- A sample of the rows of the published version's fit. Superset's scatter plot merges rows of
-- equal x, so each is nudged by an amount too small to see.
SELECT model, group_value, segment_id, colour_number, segment, y,
    x + (abs(x) + 1e-6) * 1e-12 * row_number() OVER (PARTITION BY model, group_value, x ORDER BY y) AS x
FROM (
    SELECT model, run_id, cluster, segment_id, colour_number, segment_name AS segment,
        coalesce(group_value, '(no groups)') AS group_value
    FROM dbcluster.current_segments
) AS c, LATERAL (SELECT x, y FROM dbcluster.projections WHERE run_id = c.run_id AND cluster = c.cluster OFFSET 0) AS p
