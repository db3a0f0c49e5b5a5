-- Means within 12 segments in the published version's latest scoring, if that was a whole one, on
-- the 6 features that shifted most.
WITH shifts AS (
    SELECT model, segment_id, segment_name AS segment, feature, shift,
        coalesce((
            SELECT group_value FROM dbcluster.clusters c WHERE c.run_id = d.run_id AND c.segment_id = d.segment_id
        ), '(no groups)') AS group_value
    FROM dbcluster.drift d
    WHERE kind = 'profile' AND shift IS NOT NULL AND category IS NULL AND is_current AND NOT is_partial
), compared AS (
    SELECT *, max(abs(shift)) OVER (PARTITION BY model, group_value, feature) AS strength FROM shifts
), ranked AS (
    SELECT *, dense_rank() OVER (PARTITION BY model, group_value ORDER BY strength DESC, feature) AS place,
        dense_rank() OVER (PARTITION BY model, group_value ORDER BY segment_id) AS age_rank
    FROM compared
)
SELECT model, group_value, segment, feature, round(shift::numeric, 2)::float8 AS shift
FROM ranked WHERE place <= 6 AND age_rank <= 12
