-- What each version did to each segment.
SELECT model, version, segment_id AS id, segment_name AS segment, event,
    coalesce(related_segments, '') AS related_ids, size
FROM dbcluster.segments
