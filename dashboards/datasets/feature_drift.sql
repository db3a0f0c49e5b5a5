-- The features of the published version's latest scoring, against its fit.
SELECT model, feature, coalesce(fit_text, '') AS average_at_the_fit, coalesce(value_text, '') AS average_now,
    CASE WHEN NOT is_partial THEN psi END AS "PSI",
    CASE WHEN is_partial THEN 'not judged: only some rows were scored'
        WHEN psi > 0.25 THEN 'marked change' WHEN psi > 0.1 THEN 'some change' ELSE 'stable' END AS verdict
FROM dbcluster.drift
WHERE kind = 'feature' AND is_current
