-- The shares that today's 12 largest segments have had, under the version published at each date.
SELECT model, group_value, segment_id, colour_number, segment, as_of, share
FROM (
    SELECT *, row_number() OVER (PARTITION BY model, group_value ORDER BY size DESC, segment_id) AS size_rank
    FROM (
        SELECT model, segment_id, colour_number, segment_name AS segment, size,
            coalesce(group_value, '(no groups)') AS group_value
        FROM dbcluster.current_segments
    ) AS today
) AS c, LATERAL (
    SELECT as_of, share FROM dbcluster.segment_history WHERE model = c.model AND segment_id = c.segment_id OFFSET 0
) AS h
WHERE size_rank <= 12
