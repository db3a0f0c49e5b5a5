-- The published version's segments, on the 12 features or categories that differ most.
WITH traits AS (
    SELECT model, segment_name AS segment, feature || coalesce(' = ' || category, '') AS feature,
        mean, median, overall_mean, effect,
        max(abs(effect)) OVER (PARTITION BY model, feature, category) AS strength
    FROM dbcluster.profiles
    WHERE is_published
), ranked AS (
    SELECT *, dense_rank() OVER (PARTITION BY model ORDER BY strength DESC NULLS LAST, feature) AS place
    FROM traits
)
SELECT model, segment, feature, mean, median, overall_mean, effect FROM ranked WHERE place <= 12
