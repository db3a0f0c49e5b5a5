-- What each version did to each segment. A pruned segment has no name left to show.
SELECT model, version, segment_id, segment_name AS segment, size AS rows_at_the_fit,
    event || coalesce(CASE event WHEN 'retired' THEN '; its rows went to ' ELSE ' from ' END || (
        SELECT string_agg(coalesce((
            SELECT min(segment_name) FROM dbcluster.segments other WHERE other.model = s.model AND other.segment_id = id::integer
        ), 'Segment ' || id), ', ')
        FROM unnest(string_to_array(related_segments, ', ')) AS related (id)
    ), '') AS event
FROM dbcluster.segments s
