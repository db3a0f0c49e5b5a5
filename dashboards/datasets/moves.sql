-- The rows that changed segment in the published version's latest scoring.
SELECT model, row_key AS "key", from_segment_name AS moved_from, to_segment_name AS segment
FROM dbcluster.moves
WHERE is_current
