-- The methods that the published version tried. Only `auto` tries more than one.
SELECT model, coalesce(c.algorithm, m.algorithm) AS method, coalesce(c.k, m.k) AS segments, score,
    CASE WHEN chosen THEN 'best score' WHEN chosen IS NULL THEN 'the only one tried' ELSE '' END AS chosen
FROM dbcluster.models m
LEFT JOIN dbcluster.candidates c USING (run_id)
WHERE version IS NOT NULL
