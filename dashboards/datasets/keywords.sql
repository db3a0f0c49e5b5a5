-- The distinctive words of each segment of the published version.
SELECT model, segment_name AS segment,
    string_agg(term || ' (' || round(100 * share) || '%)', ', ' ORDER BY rank) AS keywords
FROM dbcluster.keywords
WHERE is_published
GROUP BY model, segment_name
