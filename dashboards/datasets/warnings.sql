-- The warnings of the published version's fit and of its latest scoring.
SELECT model, 'the fit' AS about, message FROM dbcluster.warnings WHERE is_published
UNION ALL
SELECT model, 'the latest scoring', message
FROM dbcluster.warnings JOIN dbcluster.scorings USING (model, run_id) WHERE is_current
