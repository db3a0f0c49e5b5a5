-- What the published version is, and how far to trust it.
SELECT r.model,
    concat('Version ', r.version, ' was fitted on ', to_char(finished_at AT TIME ZONE 'UTC', 'FMDD Mon YYYY'),
        ', to ', to_char(r.n_rows, 'FM999,999,999,990'), ' rows of ', source, ', by ', r.algorithm, '. ',
        'Each value of ' || group_by || ' was clustered by itself, and the filter Group chooses among them. ',
        'Rows are weighted by ' || jsonb_object_field_text(options::jsonb, 'row_weight') || '. ',
        CASE structure
            WHEN 'natural' THEN 'Its segments are natural groups, with gaps between them. '
            WHEN 'reproducible' THEN 'Its segments shade into each other, but the same ones come back on resampled rows. '
            WHEN 'arbitrary' THEN 'Its segments are one arbitrary cut among many, so read little into them. '
        END,
        k_reason,
        (SELECT ' The plot has ' || x_name || ' across and ' || y_name || ' up.'
            FROM dbcluster.projections p WHERE p.run_id = r.run_id LIMIT 1),
        CASE WHEN k > 12 THEN ' Bars, lines and heat maps have room for 12 segments, and tables list all.' END) AS verdict
FROM dbcluster.runs r
WHERE is_published
UNION ALL
SELECT '(none shared)', 'No model is shared with this dashboard. Its owner shares one with dbcluster.share().'
WHERE NOT EXISTS (SELECT 1 FROM dbcluster.models WHERE version IS NOT NULL)
