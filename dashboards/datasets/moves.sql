-- Where rows went in the model's latest run.
SELECT model, coalesce(from_segment_name, '(new rows)') AS from_segment, to_segment_name AS to_segment,
    count AS "rows",
    count::float8 / sum(count) OVER (PARTITION BY model, from_segment_id) AS share_of_origin,
    from_segment_id IS DISTINCT FROM to_segment_id AS moved
FROM (SELECT *, max(run_id) OVER (PARTITION BY model) AS latest_run FROM dbcluster.transitions) AS t
WHERE run_id = latest_run
