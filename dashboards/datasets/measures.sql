-- The published version's measures of quality, each with a word on how to read it.
SELECT model, place, measure, value, how_to_read_it
FROM dbcluster.metrics
JOIN (VALUES
    (1, 'separation', 'Separation', 'Evidence for gaps between the segments, from 0 to 5. From 3 they are clear.'),
    (2, 'reproducibility', 'Reproducibility', 'How well resampled rows give the same segments. 1 is exactly, and under 0.5 is poorly.'),
    (3, 'stability', 'Stability', 'How well the segments survive resampling. Over 0.75 is stable.'),
    (4, 'silhouette', 'Silhouette', 'How much nearer rows are to their own segment than to the next, from -1 to 1. Under 0.25, segments overlap much.'),
    (5, 'davies_bouldin', 'Davies-Bouldin', 'How much each segment overlaps its nearest. Lower is better.'),
    (6, 'noise_share', 'Noise share', 'The share of rows that are in no segment.'),
    (7, 'bic', 'BIC', 'A mixture''s misfit, plus a charge for its complexity. Lower is better, on the same rows.'),
    (8, 'ari', 'Adjusted Rand index', 'Agreement with the known classes. 1 is perfect, and 0 is chance.')
) AS words (place, metric, measure, how_to_read_it) USING (metric)
WHERE is_published AND value IS NOT NULL AND NOT (metric = 'noise_share' AND value = 0)
