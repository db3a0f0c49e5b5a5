-- The groups that have segments. With no choice in its filter, Superset would load for ever.
SELECT model, coalesce(group_value, '(no groups)') AS group_value
FROM dbcluster.current_segments WHERE segment_id > 0 OR fit_share = 1
UNION ALL
SELECT '(none shared)', '(no groups)' WHERE NOT EXISTS (SELECT 1 FROM dbcluster.models WHERE version IS NOT NULL)
