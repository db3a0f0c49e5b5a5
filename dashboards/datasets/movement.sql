-- Where all rows went in the published version's latest scoring, by the group that they are now in.
SELECT model, coalesce(from_segment_name, '(new rows)') AS moved_from, to_segment_name AS segment,
    count AS "rows", share_of_origin, from_segment_id IS DISTINCT FROM to_segment_id AS moved,
    coalesce((
        SELECT group_value FROM dbcluster.clusters c WHERE c.run_id = m.run_id AND c.segment_id = m.to_segment_id
    ), '(no groups)') AS group_value
FROM dbcluster.movement m
WHERE is_current
