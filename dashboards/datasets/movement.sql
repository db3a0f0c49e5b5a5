-- Where all rows went in the published version's latest scoring.
SELECT m.model, coalesce(from_segment_name, '(new rows)') AS moved_from, to_segment_name AS segment,
    segment_id, colour_number, count AS "rows", share_of_origin,
    from_segment_id IS DISTINCT FROM to_segment_id AS moved
FROM dbcluster.movement m
JOIN dbcluster.current_segments c ON c.model = m.model AND segment_id = to_segment_id
WHERE is_current
