-- Segment shares in the model's latest scoring, against its version's fit.
SELECT model, segment_name AS segment, fit_value, value
FROM dbcluster.drift
WHERE kind = 'share' AND run_id IN (SELECT max(run_id) FROM dbcluster.runs WHERE task = 'score' GROUP BY model)
