-- The shares that today's segments have had, under the version that was published at each date.
SELECT model, h.as_of, segment_id, h.colour_number, h.segment_name AS segment, h.share
FROM dbcluster.segment_history h
JOIN dbcluster.current_segments USING (model, segment_id)
