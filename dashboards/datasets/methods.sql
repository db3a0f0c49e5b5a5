-- The methods that the published version tried. Only `auto` tries more than one.
SELECT model, coalesce(group_value, '(no groups)') AS group_value, c.algorithm AS method, c.k AS segments, score,
    CASE WHEN chosen THEN 'yes' ELSE '' END AS chosen
FROM dbcluster.candidates c
JOIN dbcluster.models USING (run_id)
