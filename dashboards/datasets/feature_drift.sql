-- Each scoring's features against its version's fit.
SELECT model, finished_at, feature, psi FROM dbcluster.drift WHERE kind = 'feature'
