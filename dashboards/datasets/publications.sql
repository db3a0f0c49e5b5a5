-- When each version became the published one.
SELECT model, as_of AS published, version, count(*) FILTER (WHERE segment_id > 0) AS segments, sum(size) AS "rows"
FROM dbcluster.segment_history
WHERE cause = 'published'
GROUP BY model, as_of, version
