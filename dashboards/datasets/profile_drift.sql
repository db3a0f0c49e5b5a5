-- Means within segments in the published version's latest scoring, if that was a whole one, on the
-- 6 features that shifted most.
WITH shifts AS (
    SELECT model, segment_name AS segment, feature, shift,
        max(abs(shift)) OVER (PARTITION BY model, feature) AS strength
    FROM dbcluster.drift
    WHERE kind = 'profile' AND shift IS NOT NULL AND category IS NULL AND is_current AND NOT is_partial
), ranked AS (
    SELECT *, dense_rank() OVER (PARTITION BY model ORDER BY strength DESC, feature) AS place FROM shifts
)
SELECT model, segment, feature, round(shift::numeric, 2)::float8 AS shift FROM ranked WHERE place <= 6
