-- The published version's 12 largest segments on 12 features or categories: first each segment's
-- strongest, then each one's second, and so on.
WITH traits AS (
    SELECT model, cluster, segment_name AS segment, feature || coalesce(' = ' || category, '') AS feature, effect, rank,
        coalesce((
            SELECT group_value FROM dbcluster.clusters c WHERE c.run_id = p.run_id AND c.segment_id = p.segment_id
        ), '(no groups)') AS group_value
    FROM dbcluster.profiles p
    WHERE is_published
), compared AS (
    SELECT *, min(rank) OVER (PARTITION BY model, group_value, feature) AS best_rank,
        max(abs(effect)) OVER (PARTITION BY model, group_value, feature) AS strength
    FROM traits
), ranked AS (
    SELECT *, dense_rank() OVER (PARTITION BY model, group_value ORDER BY best_rank, strength DESC NULLS LAST, feature) AS place,
        dense_rank() OVER (PARTITION BY model, group_value ORDER BY cluster) AS size_rank
    FROM compared
)
SELECT model, group_value, segment, feature, effect FROM ranked WHERE place <= 12 AND size_rank <= 12
