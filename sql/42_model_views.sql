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
    r.is_published, r.run_id, c.cluster, coalesce(c.size, 0) AS size, coalesce(c.share, 0) AS share, c.description
FROM dbcluster_private.segment_events e
JOIN dbcluster.runs r USING (run_id)
JOIN dbcluster_private.segments s USING (model, segment_id)
LEFT JOIN dbcluster_private.clusters c USING (run_id, segment_id);

-- The distance changes with every run, so it is looked up, and only for a query that asks for it.
CREATE OR REPLACE VIEW dbcluster.current_assignments WITH (security_invoker) AS
SELECT a.model, r.version, coalesce(key_int::text, key_uuid::text, key_text) AS row_key,
    key_int, key_uuid, key_text, a.segment_id, coalesce(s.segment_name, 'noise') AS segment_name,
    coalesce(array_position(m.segment_ids, a.segment_id), -1) AS cluster,
    coalesce(
        (SELECT distance FROM dbcluster_private.labels WHERE run_id = r.run_id AND key_int = a.key_int LIMIT 1),
        (SELECT distance FROM dbcluster_private.labels WHERE run_id = r.run_id AND key_uuid = a.key_uuid LIMIT 1),
        (SELECT distance FROM dbcluster_private.labels WHERE run_id = r.run_id AND key_text = a.key_text LIMIT 1)
    ) AS distance,
    a.is_outlier, r.run_id, r.finished_at AS assigned_at
FROM dbcluster_private.members a
LEFT JOIN dbcluster_private.models m ON m.model = a.model
LEFT JOIN dbcluster_private.runs r ON r.run_id = coalesce(a.run_id, m.newest_run)
LEFT JOIN dbcluster_private.segments s ON s.model = a.model AND s.segment_id = a.segment_id
WHERE key_int IS NOT NULL OR key_uuid IS NOT NULL OR key_text IS NOT NULL;

CREATE OR REPLACE VIEW dbcluster.assignment_history WITH (security_invoker) AS
SELECT r.model, r.version, coalesce(key_int::text, key_uuid::text, key_text) AS row_key,
    key_int, key_uuid, key_text, a.segment_id, coalesce(s.segment_name, 'noise') AS segment_name,
    a.cluster, a.distance, a.is_outlier, a.run_id, r.finished_at AS assigned_at, r.task
FROM dbcluster_private.segment_labels a
JOIN dbcluster_private.runs r USING (run_id)
LEFT JOIN dbcluster_private.segments s USING (model, segment_id)
WHERE r.model IS NOT NULL;

CREATE OR REPLACE VIEW dbcluster.transitions WITH (security_invoker) AS
SELECT r.model, r.version, t.run_id, r.task, r.finished_at, t.from_version,
    t.from_segment_id, CASE t.from_segment_id WHEN -1 THEN 'noise' ELSE origin.segment_name END AS from_segment_name,
    t.to_segment_id, coalesce(target.segment_name, 'noise') AS to_segment_name, t.count
FROM dbcluster_private.transitions t
JOIN dbcluster_private.runs r USING (run_id)
LEFT JOIN dbcluster_private.segments origin ON origin.model = r.model AND origin.segment_id = t.from_segment_id
LEFT JOIN dbcluster_private.segments target ON target.model = r.model AND target.segment_id = t.to_segment_id;

-- One bin's part of the population stability index. The floor keeps an empty bin finite.
CREATE OR REPLACE FUNCTION dbcluster_private.psi(fit_share float8, share float8)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (share - fit_share) * ln(greatest(share, 1e-4) / greatest(fit_share, 1e-4));

CREATE OR REPLACE VIEW dbcluster_private.noise_shares WITH (security_invoker) AS
SELECT run_id,
    1 - (SELECT coalesce(sum(size), 0) FROM dbcluster_private.clusters c WHERE c.run_id = r.run_id)::float8 / n_rows AS share
FROM dbcluster_private.runs r
WHERE dbcluster_private.traits(algorithm) -> 'has_noise' = 'true';

CREATE OR REPLACE VIEW dbcluster.drift WITH (security_invoker) AS
WITH changes (run_id, kind, segment_id, feature, category, fit_value, value, stddev, psi) AS NOT MATERIALIZED (
    SELECT r.run_id, 'share', now.segment_id, NULL, NULL, fit.share, now.share, NULL::float8,
        dbcluster_private.psi(fit.share, now.share)
    FROM dbcluster_private.runs r
    JOIN dbcluster_private.clusters now USING (run_id)
    JOIN dbcluster_private.clusters fit ON fit.run_id = r.base_run AND fit.cluster = now.cluster
    UNION ALL
    SELECT r.run_id, 'share', -1, NULL, NULL, fit.share, now.share, NULL, dbcluster_private.psi(fit.share, now.share)
    FROM dbcluster_private.runs r
    JOIN dbcluster_private.noise_shares now USING (run_id)
    JOIN dbcluster_private.noise_shares fit ON fit.run_id = r.base_run
    UNION ALL
    SELECT r.run_id, 'feature', NULL, now.feature, NULL, fit.mean, now.mean, fit.stddev,
        (SELECT sum(dbcluster_private.psi(a, b)) FROM unnest(fit.shares, now.shares) AS _ (a, b))
    FROM dbcluster_private.runs r
    JOIN dbcluster_private.distributions now USING (run_id)
    JOIN dbcluster_private.distributions fit ON fit.run_id = r.base_run AND fit.feature = now.feature
    UNION ALL
    SELECT r.run_id, 'profile', c.segment_id, now.feature, now.category, fit.mean, now.mean, d.stddev, NULL
    FROM dbcluster_private.runs r
    JOIN dbcluster_private.profiles now USING (run_id)
    JOIN dbcluster_private.clusters c USING (run_id, cluster)
    JOIN dbcluster_private.profiles fit ON fit.run_id = r.base_run AND fit.cluster = now.cluster
        AND fit.feature = now.feature AND coalesce(fit.category, '') = coalesce(now.category, '')
    JOIN dbcluster_private.distributions d ON d.run_id = r.base_run AND d.feature = now.feature
)
SELECT r.model, r.version, run_id, r.finished_at, kind, segment_id,
    CASE segment_id WHEN -1 THEN 'noise' ELSE s.segment_name END AS segment_name, feature, category,
    fit_value, value, value - fit_value AS change, (value - fit_value) / nullif(stddev, 0) AS shift, psi
FROM changes
JOIN dbcluster_private.runs r USING (run_id)
LEFT JOIN dbcluster_private.segments s USING (model, segment_id)
WHERE r.task = 'score';
