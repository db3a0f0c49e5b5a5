-- What the published version did with each column of its source.
SELECT model, position, column_name AS "column", role, coalesce(treatment, '') AS treatment, coalesce(reason, '') AS reason
FROM dbcluster.run_columns
JOIN dbcluster.models USING (run_id)
