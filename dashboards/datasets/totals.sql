-- Each segment's part of the rows, and of the 7 columns whose totals are shared out least like them.
WITH parts AS (
    SELECT model, p.segment_name AS segment, feature, share_of_total,
        max(abs(share_of_total - share)) OVER (PARTITION BY model, feature) AS gap
    FROM dbcluster.profiles p
    JOIN dbcluster.clusters c USING (model, run_id, cluster)
    WHERE p.is_published AND category IS NULL AND share_of_total IS NOT NULL
), ranked AS (
    SELECT *, dense_rank() OVER (PARTITION BY model ORDER BY gap DESC, feature) AS place FROM parts
)
SELECT model, segment, feature, share_of_total FROM ranked WHERE place <= 7
UNION ALL
SELECT model, segment_name, '(rows)', share FROM dbcluster.clusters WHERE is_published
