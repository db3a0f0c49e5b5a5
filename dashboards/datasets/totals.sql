-- Each segment's part of its group's rows, of their weight, and of the columns whose totals are
-- shared out least like the rows. Clusters are numbered by size, and the first 12 are shown.
WITH parts AS (
    SELECT model, cluster, segment_name AS segment, coalesce(group_value, '(no groups)') AS group_value,
        coalesce(share_of_group, share) AS share, feature, share_of_total
    FROM dbcluster.profiles p, LATERAL (
        SELECT min(group_value) AS group_value, min(share_of_group) AS share_of_group, min(share) AS share
        FROM dbcluster.clusters WHERE run_id = p.run_id AND cluster = p.cluster
    ) AS c
    WHERE is_published AND category IS NULL AND share_of_total IS NOT NULL
    UNION ALL
    SELECT model, cluster, segment_name, coalesce(group_value, '(no groups)'), NULL, '(rows)', coalesce(share_of_group, share)
    FROM dbcluster.clusters WHERE is_published
    UNION ALL
    SELECT model, cluster, segment_name, coalesce(group_value, '(no groups)'), NULL, '(weight)',
        weight / nullif(sum(weight) OVER (PARTITION BY model, group_value), 0)
    FROM dbcluster.clusters
    WHERE is_published AND run_id IN (SELECT run_id FROM dbcluster.run_columns WHERE role = 'weight')
), compared AS (
    SELECT *, max(abs(share_of_total - share)) OVER (PARTITION BY model, group_value, feature) AS gap FROM parts
), ranked AS (
    SELECT *, dense_rank() OVER (PARTITION BY model, group_value ORDER BY gap DESC NULLS FIRST, feature) AS place,
        dense_rank() OVER (PARTITION BY model, group_value ORDER BY cluster) AS size_rank
    FROM compared
)
SELECT model, group_value, segment, feature, share_of_total FROM ranked WHERE place <= 8 AND size_rank <= 12
