-- Each row's segment today.
SELECT model, row_key AS "key", segment_name AS segment, distance AS distance_to_centre,
    CASE WHEN is_outlier THEN 'yes' ELSE 'no' END AS outlier, assigned_at AS labelled
FROM dbcluster.current_assignments
