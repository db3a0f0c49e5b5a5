-- Each row's segment today. OFFSET 0 has the segments' groups read once, ahead of the rows.
SELECT m.model, row_key AS "key", segment_name AS segment, distance AS distance_to_centre,
    CASE WHEN is_outlier THEN 'yes' ELSE 'no' END AS outlier, assigned_at AS labelled,
    coalesce(jsonb_object_field_text(group_of, segment_id::text), '(no groups)') AS group_value
FROM (
    SELECT model, jsonb_object_agg(segment_id, group_value) AS group_of FROM dbcluster.current_segments GROUP BY model
) AS m, LATERAL (
    SELECT row_key, segment_id, segment_name, distance, is_outlier, assigned_at
    FROM dbcluster.current_assignments WHERE model = m.model OFFSET 0
) AS a
