-- The rows that changed segment in the published version's latest scoring.
SELECT model, row_key AS "key", from_segment_name AS moved_from, to_segment_name AS segment,
    coalesce((
        SELECT group_value FROM dbcluster.clusters c WHERE c.run_id = m.run_id AND c.segment_id = m.to_segment_id
    ), '(no groups)') AS group_value
FROM dbcluster.moves m
WHERE is_current
