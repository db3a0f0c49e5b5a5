-- Each model's published version today. With no choice in its filter, Superset would load for ever.
SELECT coalesce(model, '(none shared)') AS model, version, k, n_rows, as_of
FROM (SELECT 1) AS at_least_one_row
LEFT JOIN (
    SELECT model, version, count(*) FILTER (WHERE segment_id > 0) AS k, sum(size) AS n_rows,
        max(as_of) AT TIME ZONE 'UTC' AS as_of
    FROM dbcluster.current_segments
    GROUP BY model, version
) AS published ON true
