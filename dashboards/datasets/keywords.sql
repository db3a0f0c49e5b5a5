-- The distinctive words of each segment of the published version.
SELECT model, segment_name AS segment,
    string_agg(term || ' (' || round(100 * share) || '%)', ', ' ORDER BY rank) AS keywords,
    coalesce((
        SELECT group_value FROM dbcluster.clusters c WHERE c.run_id = k.run_id AND c.segment_id = k.segment_id
    ), '(no groups)') AS group_value
FROM dbcluster.keywords k
WHERE is_published
GROUP BY model, run_id, segment_id, segment_name
