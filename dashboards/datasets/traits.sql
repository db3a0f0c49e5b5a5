-- Up to five features or categories that set each segment of the published version apart most.
SELECT model, segment_name AS segment, rank, feature || coalesce(' = ' || category, '') AS feature,
    coalesce(mean_text, '') AS average, CASE WHEN category IS NULL THEN typical ELSE '' END AS typical,
    coalesce(overall_text, '') AS average_of_all_rows, effect AS difference, n_values AS rows_with_a_value,
    coalesce((
        SELECT group_value FROM dbcluster.clusters c WHERE c.run_id = p.run_id AND c.segment_id = p.segment_id
    ), '(no groups)') AS group_value
FROM dbcluster.profiles p
WHERE is_published AND rank <= 5 AND (rank = 1 OR abs(effect) >= 0.2)
