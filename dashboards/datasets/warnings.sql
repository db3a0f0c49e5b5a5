-- The warnings of the published version's fit and scorings, or a line that says there are none.
SELECT m.model, run_id AS run, code, coalesce(message, 'No warnings.') AS message
FROM (SELECT model, version FROM dbcluster.models) AS m
LEFT JOIN dbcluster.warnings USING (model, version)
