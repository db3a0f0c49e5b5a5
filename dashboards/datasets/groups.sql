-- The groups of a published version that was fitted with `group_by`.
SELECT model, group_value AS "group", k AS segments, n_rows AS "rows",
    coalesce('left out: ' || reason, structure, '') AS verdict
FROM dbcluster.groups
WHERE is_published
