-- What a run found. Every view is security_invoker, so that row security applies to the reader;
-- CREATE OR REPLACE drops that setting unless it is repeated.

CREATE OR REPLACE VIEW dbcluster.runs WITH (security_invoker) AS
SELECT r.run_id, r.model, r.version, r.algorithm, r.k, r.n_rows, r.n_excluded, r.converged, r.finished_at,
    r.task, dbcluster_private.role_name(r.owner_id) AS owner, r.source, r.key, r.labels, r.base_run,
    r.is_published,
    r.options ->> 'distance' AS distance_name,
    r.options ->> 'linkage' AS linkage,
    (r.options ->> 'eps')::float8 AS eps,
    (r.options ->> 'min_points')::integer AS min_points,
    r.options::text AS options,
    r.n_fitted,
    'key_' || replace(r.key_kind, 'decimal', 'text') AS key_column,
    r.structure, r.k_reason, r.options ->> 'group_by' AS group_by, r.key_spelling::text AS key_spelling
FROM dbcluster_private.runs r;

CREATE OR REPLACE VIEW dbcluster.groups WITH (security_invoker) AS
SELECT run_id, group_value, group_number, g.algorithm, g.k, g.n_rows, n_excluded, reason, structure, k_reason,
    (metrics ->> 'silhouette')::float8 AS silhouette, converged, warnings, own_options::text AS options,
    model, version, is_published
FROM dbcluster_private.shown_runs
JOIN dbcluster_private.groups g USING (run_id);

CREATE OR REPLACE VIEW dbcluster.excluded_rows WITH (security_invoker) AS
SELECT run_id, row_key, reason FROM dbcluster_private.excluded_rows;

CREATE OR REPLACE VIEW dbcluster.clusters WITH (security_invoker) AS
SELECT run_id, cluster, size, share, medoid_key, description, label,
    model, version, is_published, segment_id, segment_name,
    dbcluster_private.colour(coalesce(
        (SELECT colour_number FROM dbcluster_private.segments WHERE model = c.model AND segment_id = c.segment_id),
        cluster)) AS colour,
    group_value,
    CASE WHEN group_value IS NOT NULL THEN coalesce(
        size::float8 / (SELECT nullif(n_rows, 0) FROM dbcluster_private.group_of(run_id, group_number)), 0)
    END AS share_of_group,
    coalesce(weight, size) AS weight
FROM dbcluster_private.named_clusters c;

CREATE OR REPLACE VIEW dbcluster.centroids WITH (security_invoker) AS
SELECT run_id, cluster, feature, nullif(value, 'NaN') AS value, nullif(scaled_value, 'NaN') AS scaled_value,
    model, version, is_published, segment_id, segment_name, group_value
FROM dbcluster_private.named_clusters, dbcluster_private.dimensions_of(run_id, group_number),
    -- Places on the globe and principal components have scaled numbers that belong to no one feature.
    unnest(names, centre, CASE WHEN cardinality(scaled_centre) = cardinality(names) THEN scaled_centre END)
        AS _ (feature, value, scaled_value)
WHERE centre IS NOT NULL;

CREATE OR REPLACE VIEW dbcluster.preparation WITH (security_invoker) AS
SELECT f.run_id, f.name AS feature, f.kind, own.log_units IS NOT NULL AS log, f.weight,
    CASE WHEN f.kind = 'vector' THEN each.element END AS element,
    each.fill, coalesce(each.center, 0) AS center, coalesce(each.spread, 1) AS spread, f.position,
    own.log_units[1][each.element] AS log_unit, g.group_value
FROM dbcluster_private.features f
    LEFT JOIN dbcluster_private.group_of(f.run_id, f.group_number) g ON true,
    LATERAL (
        SELECT min(numbers) FILTER (WHERE step = 'fill'), min(numbers) FILTER (WHERE step = 'log'),
            min(numbers) FILTER (WHERE step = 'scale')
        FROM dbcluster_private.steps s WHERE s.run_id = f.run_id AND s.group_number = f.group_number AND s.feature = f.position
    ) AS own (fills, log_units, scales),
    ROWS FROM (generate_series(1, f.width), unnest(own.fills), unnest(own.scales[1:1]), unnest(own.scales[2:2]))
        AS each (element, fill, center, spread)
-- Beside its groups' features, a run lists them once more as group 0, with no steps.
WHERE f.group_number > 0 OR NOT EXISTS (SELECT FROM dbcluster_private.groups WHERE run_id = f.run_id OFFSET 0);

CREATE OR REPLACE VIEW dbcluster.run_columns WITH (security_invoker) AS
SELECT run_id, name AS column_name, role, treatment, reason, position, amount_rank FROM dbcluster_private.run_columns;

CREATE OR REPLACE VIEW dbcluster.iterations WITH (security_invoker) AS
SELECT run_id, iteration, wcv, bcv, bcv / nullif(wcv, 0) AS ratio, moved, group_value
FROM dbcluster_private.iterations
LEFT JOIN dbcluster_private.group_of(run_id, group_number) ON true;

CREATE OR REPLACE VIEW dbcluster.merges WITH (security_invoker) AS
SELECT r.run_id, (n.node - coalesce(g.last_leaf, r.n_fitted))::integer AS step, n.left_node, n.right_node, n.height, n.size,
    g.group_value
FROM dbcluster_private.shown_runs r
JOIN dbcluster_private.nodes n ON n.run_id = CASE r.task WHEN 'cut' THEN r.base_run ELSE r.run_id END
LEFT JOIN dbcluster_private.group_of(n.run_id, n.group_number) g ON true
WHERE n.left_node IS NOT NULL;

CREATE OR REPLACE VIEW dbcluster.tree_nodes WITH (security_invoker) AS
SELECT r.run_id, n.node, n.parent, n.row_key, n.height, n.size, n.left_node, n.right_node, g.group_value
FROM dbcluster_private.shown_runs r
JOIN dbcluster_private.nodes n ON n.run_id = CASE r.task WHEN 'cut' THEN r.base_run ELSE r.run_id END
LEFT JOIN dbcluster_private.group_of(n.run_id, n.group_number) g ON true;

CREATE OR REPLACE VIEW dbcluster.som_units WITH (security_invoker) AS
SELECT run_id, unit, x, y, z, hits, u_height, cluster, group_value
FROM dbcluster_private.som_units
LEFT JOIN dbcluster_private.group_of(run_id, group_number) ON true;

CREATE OR REPLACE VIEW dbcluster.som_weights WITH (security_invoker) AS
SELECT run_id, unit, feature, nullif(value, 'NaN') AS value, scaled_value
FROM dbcluster_private.shown_runs
JOIN dbcluster_private.som_units USING (run_id), dbcluster_private.dimensions_of(run_id, group_number),
    -- Places on the globe and principal components have scaled numbers that belong to no one feature.
    unnest(names, weights, CASE WHEN cardinality(scaled_weights) = cardinality(names) THEN scaled_weights END)
        AS _ (feature, value, scaled_value);

CREATE OR REPLACE VIEW dbcluster.run_phases WITH (security_invoker) AS
SELECT run_id, phase, seconds FROM dbcluster_private.phases;
