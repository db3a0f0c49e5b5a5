-- The share of all rows that changed segment in each scoring of the published version.
SELECT model, finished_at AS as_of, n_moved::float8 / nullif(n_total, 0) AS moved
FROM dbcluster.scorings
JOIN dbcluster.models USING (model, version)
