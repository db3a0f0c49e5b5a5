-- Models, their segments, and how both move over time. Segment -1 is DBSCAN's noise.

CREATE OR REPLACE VIEW dbcluster.models WITH (security_invoker) AS
SELECT m.model, dbcluster_private.role_name(m.owner_id) AS owner, r.version, r.run_id, r.algorithm, r.k, r.n_rows,
    m.last_version AS latest_version, m.created_at
FROM dbcluster_private.models m
LEFT JOIN dbcluster_private.runs r ON r.run_id = m.published_run;

CREATE OR REPLACE VIEW dbcluster.shares WITH (security_invoker) AS
SELECT DISTINCT model, role FROM dbcluster_private.shares, dbcluster_private.live_role_name(role_id) AS role
WHERE role IS NOT NULL;

CREATE OR REPLACE VIEW dbcluster.segments WITH (security_invoker) AS
SELECT r.model, r.version, e.segment_id, s.segment_name, e.event,
    nullif(array_to_string(e.related, ', '), '') AS related_segments,
    r.is_published, r.run_id, c.cluster, coalesce(c.size, 0) AS size, coalesce(c.share, 0) AS share, c.description,
    c.group_value
FROM dbcluster_private.shown_runs r
JOIN dbcluster_private.segment_events e USING (run_id)
LEFT JOIN dbcluster_private.name_of(r.model, e.segment_id) s ON true
LEFT JOIN LATERAL (
    SELECT * FROM dbcluster_private.clusters WHERE run_id = r.run_id AND segment_id = e.segment_id OFFSET 0
) AS c ON true;

CREATE OR REPLACE VIEW dbcluster.transitions WITH (security_invoker) AS
SELECT r.model, r.version, run_id, r.task, r.finished_at, t.from_version,
    t.from_segment_id, origin.segment_name AS from_segment_name,
    t.to_segment_id, target.segment_name AS to_segment_name, t.count
FROM dbcluster_private.shown_runs r
JOIN dbcluster_private.transitions t USING (run_id)
LEFT JOIN dbcluster_private.name_of(r.model, t.from_segment_id) origin ON true
LEFT JOIN dbcluster_private.name_of(r.model, t.to_segment_id) target ON true;

-- One bin's part of the population stability index. The floor keeps an empty bin finite.
CREATE OR REPLACE FUNCTION dbcluster_private.psi(fit_share float8, share float8)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (share - fit_share) * ln(greatest(share, 1e-4) / greatest(fit_share, 1e-4));

-- Each figure of a scoring beside its version's. Grouping the rows of both runs pairs them in linear
-- time whatever the statistics say, which a join does not.
CREATE OR REPLACE VIEW dbcluster.drift WITH (security_invoker) AS
SELECT r.model, r.version, r.run_id, r.finished_at, kind, segment_id, s.segment_name, feature, category,
    fit_value, value, value - fit_value AS change, (value - fit_value) / nullif(stddev, 0) AS shift, psi,
    dbcluster_private.figure_text(fit_value, form) AS fit_text, dbcluster_private.figure_text(value, form) AS value_text,
    r.fitted_at, r.is_current, r.n_rows AS n_scored, r.is_partial
FROM dbcluster_private.shown_scorings r, LATERAL (
    SELECT 'share', segment_id, NULL, NULL, fit_share, share, NULL::float8, dbcluster_private.psi(fit_share, share), 'share'
    FROM (
        SELECT segment_id, min(share) FILTER (WHERE run_id = r.base_run), min(share) FILTER (WHERE run_id = r.run_id)
        FROM dbcluster_private.clusters WHERE run_id IN (r.run_id, r.base_run) GROUP BY segment_id
        UNION ALL
        SELECT -1, min(share) FILTER (WHERE run_id = r.base_run), min(share) FILTER (WHERE run_id = r.run_id)
        FROM dbcluster_private.runs either, LATERAL (
            SELECT 1 - coalesce(sum(size), 0)::float8 / nullif(either.n_rows, 0) AS share
            FROM dbcluster_private.clusters WHERE run_id = either.run_id
        ) AS noise
        WHERE run_id IN (r.run_id, r.base_run)
        HAVING dbcluster_private.traits(r.algorithm) -> 'has_noise' = 'true' OR max(share) > 0 AND r.algorithm IN (
            SELECT name FROM dbcluster_private.algorithms WHERE traits -> 'compares_methods' = 'true')
    ) AS shares (segment_id, fit_share, share)

    UNION ALL
    SELECT 'feature', NULL, feature, NULL, fit_mean, mean, stddev,
        (SELECT sum(dbcluster_private.psi(a, b)) FROM unnest(fit_shares, shares) AS _ (a, b)), coalesce(form, 'number')
    FROM (
        SELECT feature, min(stddev) FILTER (WHERE run_id = r.base_run),
            min(mean) FILTER (WHERE run_id = r.base_run), min(mean) FILTER (WHERE run_id = r.run_id),
            min(shares) FILTER (WHERE run_id = r.base_run), min(shares) FILTER (WHERE run_id = r.run_id), min(kind)
        FROM (
            SELECT run_id, feature, mean, stddev, shares, NULL AS kind
            FROM dbcluster_private.distributions WHERE run_id IN (r.run_id, r.base_run)
            UNION ALL
            SELECT NULL, name, NULL, NULL, NULL, kind FROM dbcluster_private.features WHERE run_id = r.base_run AND group_number = 0
        ) AS figures
        GROUP BY feature HAVING count(run_id) > 1
    ) AS features (feature, stddev, fit_mean, mean, fit_shares, shares, form)

    UNION ALL
    SELECT 'profile', c.segment_id, feature, category, fit_mean,
        -- A longitude that went from 179.9 to -179.9 has moved to 180.1.
        CASE WHEN feature = (
            SELECT name FROM dbcluster_private.features JOIN dbcluster_private.runs USING (run_id)
            WHERE run_id = r.base_run AND group_number = 0 AND position = 2 AND options ->> 'distance' = 'haversine')
        THEN mean + 360 * round((fit_mean - mean) / 360) ELSE mean END,
        (stddevs ->> feature)::float8, NULL, dbcluster_private.kind_of(typical, category)
    FROM (
        SELECT cluster, feature, category,
            min(mean) FILTER (WHERE run_id = r.base_run), min(mean) FILTER (WHERE run_id = r.run_id), max(typical)
        FROM dbcluster_private.profiles WHERE run_id IN (r.run_id, r.base_run)
        GROUP BY cluster, feature, category HAVING count(*) > 1
    ) AS p (cluster, feature, category, fit_mean, mean, typical),
        LATERAL (SELECT segment_id FROM dbcluster_private.clusters WHERE run_id = r.run_id AND cluster = p.cluster OFFSET 0) AS c,
        (SELECT (SELECT jsonb_object_agg(feature, stddev) FROM dbcluster_private.distributions WHERE run_id = r.base_run)) AS d (stddevs)
    WHERE stddevs ? feature
) AS changes (kind, segment_id, feature, category, fit_value, value, stddev, psi, form)
LEFT JOIN LATERAL dbcluster_private.name_of(r.model, segment_id) s ON true
WHERE r.task = 'score' AND r.n_rows > 0;
