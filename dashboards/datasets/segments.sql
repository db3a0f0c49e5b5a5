-- The published version's segments: their sizes today, and what the fit found about them.
SELECT c.model, c.segment_id, c.colour_number, c.segment_name AS segment, c.group_value, size_rank,
    CASE WHEN c.segment_id = -1 OR c.segment_name = 'Segment ' || c.segment_id THEN c.segment_name
        ELSE c.segment_name || ' (' || c.segment_id || ')' END AS numbered,
    size AS "rows", share, fit_size AS rows_at_the_fit, fit_share, size - previous_size AS change,
    CASE WHEN c.segment_id = -1 THEN 'rows that are in no segment' ELSE coalesce(description, '') END AS description,
    array_to_string(ARRAY(
        SELECT row_key FROM dbcluster.exemplars e
        WHERE e.run_id = c.run_id AND e.cluster = c.cluster AND kind = 'typical' AND rank <= 3 ORDER BY rank
    ), ', ') AS typical_members,
    s.value AS silhouette, condition, "precision", coverage
FROM (
    SELECT *, row_number() OVER (PARTITION BY model, group_value ORDER BY size DESC, segment_id) AS size_rank
    FROM (
        SELECT model, run_id, cluster, segment_id, segment_name, colour_number, size, share, fit_size, fit_share,
            previous_size, description, coalesce(group_value, '(no groups)') AS group_value
        FROM dbcluster.current_segments
    ) AS today
) AS c
LEFT JOIN dbcluster.rules r ON r.run_id = c.run_id AND r.cluster = c.cluster
LEFT JOIN dbcluster.cluster_metrics s ON s.run_id = c.run_id AND s.cluster = c.cluster AND s.metric = 'silhouette'
