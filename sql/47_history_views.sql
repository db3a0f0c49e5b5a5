-- A model's whole population: today, over time, and from one scoring to the next. 35_history.sql
-- keeps the counts, and 39_lookups.sql says why the views are built as they are.

CREATE OR REPLACE FUNCTION dbcluster_private.looks_of(of_model text, segment integer)
RETURNS TABLE (segment_name text, colour_number integer) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT CASE WHEN segment = -1 THEN 'noise' ELSE min(segment_name) END,
        CASE WHEN segment = -1 THEN -1 ELSE min(colour_number) END
    FROM dbcluster_private.segments WHERE model = of_model AND segment_id = segment;
END;

-- Each segment's rows after a labelling, before it, and at the fit.
CREATE OR REPLACE FUNCTION dbcluster_private.sizes_after(fit bigint, run bigint)
RETURNS TABLE (segment_id integer, size bigint, share float8, previous_size bigint, fit_size bigint, fit_share float8)
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT segment_id, sum(now)::bigint, sum(now)::float8 / nullif(sum(sum(now)) OVER (), 0),
        CASE WHEN sum(sum(before)) OVER () > 0 THEN sum(before)::bigint END,
        sum(fitted)::bigint, sum(fitted)::float8 / nullif(sum(sum(fitted)) OVER (), 0)
    FROM (
        SELECT to_segment_id, count, 0, 0 FROM dbcluster_private.flows WHERE run_id = run
        UNION ALL
        SELECT from_segment_id, 0, count, 0 FROM dbcluster_private.flows WHERE run_id = run AND from_segment_id IS NOT NULL
        UNION ALL
        SELECT to_segment_id, 0, 0, count FROM dbcluster_private.flows WHERE run_id = fit
        UNION ALL
        SELECT segment_id, 0, 0, 0 FROM dbcluster_private.clusters WHERE run_id = fit
    ) AS parts (segment_id, now, before, fitted)
    GROUP BY segment_id;
END;

CREATE OR REPLACE VIEW dbcluster.current_segments WITH (security_invoker) AS
SELECT r.model, r.version, n.segment_id, s.segment_name, n.size, n.share, newest.finished_at AS as_of,
    n.previous_size, n.fit_size, n.fit_share, r.finished_at AS fitted_at, c.description,
    dbcluster_private.colour(s.colour_number) AS colour, s.colour_number,
    r.run_id, coalesce(c.cluster, -1) AS cluster, m.newest_run, c.group_value
FROM dbcluster_private.shown_runs r
CROSS JOIN LATERAL (SELECT newest_run FROM dbcluster_private.models WHERE model = r.model OFFSET 0) AS m
LEFT JOIN LATERAL dbcluster_private.end_of(m.newest_run) newest ON true
CROSS JOIN LATERAL dbcluster_private.sizes_after(r.run_id, m.newest_run) n
LEFT JOIN LATERAL dbcluster_private.looks_of(r.model, n.segment_id) s ON true
LEFT JOIN LATERAL (
    SELECT min(cluster) AS cluster, min(description) AS description, min(group_value) AS group_value
    FROM dbcluster_private.clusters WHERE run_id = r.run_id AND segment_id = n.segment_id
) AS c ON true
WHERE r.is_published;

-- What current_segments showed after each publication and each scoring that counted. A scoring
-- that ends late goes under those submitted after it, so the newest run is the highest so far.
CREATE OR REPLACE VIEW dbcluster.segment_history WITH (security_invoker) AS
SELECT r.model, r.version, point.as_of, point.cause, n.segment_id, s.segment_name, n.size, n.share,
    dbcluster_private.colour(s.colour_number) AS colour, s.colour_number, r.run_id, point.newest_run
FROM dbcluster_private.shown_runs r
CROSS JOIN LATERAL (
    SELECT * FROM (
        SELECT as_of, cause, max(run_id) OVER (ORDER BY as_of),
            count(*) FILTER (WHERE cause = 'published') OVER (ORDER BY as_of) > count(*) FILTER (WHERE cause = 'replaced') OVER (ORDER BY as_of)
        FROM (
            SELECT published_at, 'published', run_id FROM dbcluster_private.publications WHERE run_id = r.run_id
            UNION ALL
            SELECT replaced_at, 'replaced', run_id FROM dbcluster_private.publications WHERE run_id = r.run_id
            UNION ALL
            SELECT finished_at, 'scored', run_id FROM dbcluster_private.runs WHERE base_run = r.run_id AND task = 'score'
        ) AS events (as_of, cause, run_id)
        WHERE as_of IS NOT NULL
    ) AS states (as_of, cause, newest_run, was_published)
    WHERE nullif(was_published, false) IS NOT NULL AND newest_run * 0 = 0  -- priced as one point, like shown_runs
) AS point
CROSS JOIN LATERAL dbcluster_private.sizes_after(r.run_id, point.newest_run) n
LEFT JOIN LATERAL dbcluster_private.looks_of(r.model, n.segment_id) s ON true
WHERE r.task = 'fit';

CREATE OR REPLACE VIEW dbcluster.scorings WITH (security_invoker) AS
SELECT model, version, run_id, finished_at, is_current, fitted_at, previous_run, previous_at,
    n_scored, n_total, n_scored::float8 / nullif(n_total, 0) AS coverage, is_partial, n_new, n_moved
FROM dbcluster_private.shown_scorings r
LEFT JOIN LATERAL (
    SELECT coalesce(sum(n_scored), 0)::bigint, coalesce(sum(count), 0)::bigint,
        coalesce(sum(count) FILTER (WHERE from_segment_id IS NULL), 0)::bigint,
        coalesce(sum(count) FILTER (WHERE from_segment_id <> to_segment_id), 0)::bigint
    FROM dbcluster_private.flows WHERE run_id = r.run_id
) AS totals (n_scored, n_total, n_new, n_moved) ON true;

CREATE OR REPLACE VIEW dbcluster.movement WITH (security_invoker) AS
SELECT model, version, run_id, finished_at, is_current, previous_at,
    from_segment_id, origin.segment_name AS from_segment_name, to_segment_id, target.segment_name AS to_segment_name,
    count, share_of_origin, n_scored
FROM dbcluster_private.shown_scorings r
CROSS JOIN LATERAL (
    SELECT from_segment_id, to_segment_id, count, n_scored,
        count::float8 / sum(count) OVER (PARTITION BY from_segment_id) AS share_of_origin
    FROM dbcluster_private.flows WHERE run_id = r.run_id
) AS f
LEFT JOIN LATERAL dbcluster_private.name_of(model, from_segment_id) origin ON true
LEFT JOIN LATERAL dbcluster_private.name_of(model, to_segment_id) target ON true;

-- Built like the views in 44_label_views.sql: from the run to its keys, and from each key to its block.
CREATE OR REPLACE VIEW dbcluster.moves WITH (security_invoker) AS
SELECT model, version, run_id, finished_at, is_current,
    coalesce(key_int::text, key_uuid::text, key_text) AS row_key, key_int, key_uuid, key_text,
    origin.segment_id AS from_segment_id, origin.segment_name AS from_segment_name,
    target.segment_id AS to_segment_id, target.segment_name AS to_segment_name
FROM dbcluster_private.shown_scorings r
LEFT JOIN LATERAL (
    SELECT k.block, k.key_int, k.key_uuid, k.key_text,
        dbcluster_private.element_at(b.earlier_clusters, k.slot) AS before,
        dbcluster_private.cluster_at(b.clusters, k.slot) AS after
    FROM dbcluster_private.keys k
    LEFT JOIN LATERAL (
        SELECT clusters, earlier_clusters
        FROM dbcluster_private.label_blocks, dbcluster_private.clusters_before(run_id, block, present)
        WHERE run_id = r.run_id AND block = k.block OFFSET 0
    ) AS b ON true
    WHERE k.key_list = r.key_list AND nullif(
        dbcluster_private.element_at(b.earlier_clusters, k.slot), dbcluster_private.cluster_at(b.clusters, k.slot)) IS NOT NULL
) AS l ON true
LEFT JOIN LATERAL dbcluster_private.segment_of(model, base_run, l.before) origin ON true
LEFT JOIN LATERAL dbcluster_private.segment_of(model, base_run, l.after) target ON true
WHERE l.block IS NOT NULL;
