-- Each segment's part of its group's rows, of their weight, and of the first six amounts.
-- Clusters are numbered by size, and the first 12 are shown.
WITH parts AS (
    SELECT model, cluster, segment_name AS segment, coalesce(group_value, '(no groups)') AS group_value,
        feature, share_of_total
    FROM dbcluster.profiles p, LATERAL (
        SELECT min(group_value) AS group_value FROM dbcluster.clusters WHERE run_id = p.run_id AND cluster = p.cluster
    ) AS c
    WHERE is_published AND category IS NULL AND share_of_total IS NOT NULL
        AND (run_id, feature) IN (SELECT run_id, column_name FROM dbcluster.run_columns WHERE amount_rank <= 6)
    UNION ALL
    SELECT model, cluster, segment_name, coalesce(group_value, '(no groups)'), '(rows)', coalesce(share_of_group, share)
    FROM dbcluster.clusters WHERE is_published
    UNION ALL
    SELECT model, cluster, segment_name, coalesce(group_value, '(no groups)'), '(weight)',
        weight / nullif(sum(weight) OVER (PARTITION BY model, group_value), 0)
    FROM dbcluster.clusters
    WHERE is_published AND run_id IN (SELECT run_id FROM dbcluster.run_columns WHERE role = 'weight')
), ranked AS (
    SELECT *, dense_rank() OVER (PARTITION BY model, group_value ORDER BY cluster) AS size_rank FROM parts
)
SELECT model, group_value, segment, feature, share_of_total FROM ranked WHERE size_rank <= 12
