-- The published version's segments on 12 features or categories: first each segment's strongest,
-- then each one's second, and so on.
WITH traits AS (
    SELECT model, segment_name AS segment, feature || coalesce(' = ' || category, '') AS feature, effect,
        min(rank) OVER (PARTITION BY model, feature, category) AS best_rank,
        max(abs(effect)) OVER (PARTITION BY model, feature, category) AS strength
    FROM dbcluster.profiles
    WHERE is_published
), ranked AS (
    SELECT *, dense_rank() OVER (PARTITION BY model ORDER BY best_rank, strength DESC NULLS LAST, feature) AS place
    FROM traits
)
SELECT model, segment, feature, effect FROM ranked WHERE place <= 12
