-- Each row's label, from the tables that 31_keysets.sql and 31_publication.sql describe.
--
-- Both views go from a run to its keys, and from each key to its block. OFFSET 0 keeps that a
-- lookup, whose result PostgreSQL caches from one key to the next.
--
-- The LEFT JOIN drops no row and adds none, as the WHERE clause makes it an inner join. It is there
-- because PostgreSQL then works out the subquery's non-strict expressions at once. Otherwise each
-- row would carry its whole block of some kilobytes through the reader's own joins and sorts.

CREATE OR REPLACE VIEW dbcluster_private.labels WITH (security_invoker) AS
SELECT r.run_id, r.model, r.version, r.task, r.finished_at,
    coalesce(key_int::text, key_uuid::text, key_text) AS row_key, l.*
FROM dbcluster_private.shown_runs r
LEFT JOIN LATERAL (
    SELECT k.block, k.slot, k.key_int, k.key_uuid, k.key_text,
        dbcluster_private.cluster_at(b.clusters, k.slot) AS cluster,
        dbcluster_private.is_set(b.outliers, k.slot) AS is_outlier,
        dbcluster_private.element_at(b.distances, k.slot) AS distance,
        dbcluster_private.element_at(b.silhouettes, k.slot) AS silhouette,
        dbcluster_private.element_at(b.probabilities, k.slot) AS probability,
        dbcluster_private.element_at(b.units, k.slot) AS unit
    FROM dbcluster_private.keys k,
        LATERAL (SELECT * FROM dbcluster_private.label_blocks WHERE run_id = r.run_id AND block = k.block OFFSET 0) AS b
    WHERE k.key_list = r.key_list AND dbcluster_private.is_set(b.present, k.slot)
) AS l ON true
WHERE l.block IS NOT NULL;

CREATE OR REPLACE VIEW dbcluster.assignments WITH (security_invoker) AS
SELECT run_id, row_key, key_int, key_uuid, key_text, cluster, distance, silhouette, is_outlier, unit, probability
FROM dbcluster_private.labels;

CREATE OR REPLACE VIEW dbcluster.assignment_history WITH (security_invoker) AS
SELECT model, version, row_key, key_int, key_uuid, key_text, s.segment_id, s.segment_name,
    cluster, distance, is_outlier, run_id, finished_at AS assigned_at, task
FROM dbcluster_private.labels
LEFT JOIN dbcluster_private.segment_of(model, run_id, cluster) s ON true
WHERE model IS NOT NULL;

CREATE OR REPLACE VIEW dbcluster.current_assignments WITH (security_invoker) AS
SELECT r.model, r.version, coalesce(key_int::text, key_uuid::text, key_text) AS row_key,
    key_int, key_uuid, key_text, s.segment_id, s.segment_name, l.cluster, l.distance, l.is_outlier,
    l.run_id, labelling.finished_at AS assigned_at
FROM dbcluster_private.models m
JOIN dbcluster_private.shown_runs r ON r.model = m.model AND r.run_id = m.published_run
LEFT JOIN LATERAL (
    SELECT k.block, k.key_int, k.key_uuid, k.key_text, label.*
    FROM dbcluster_private.keys k,
        LATERAL (SELECT * FROM dbcluster_private.current_labels WHERE model = r.model AND block = k.block OFFSET 0) AS b,
        dbcluster_private.current_label(b, k.slot) AS label
    WHERE k.key_list = r.keyset AND dbcluster_private.is_set(b.present, k.slot)
) AS l ON true
LEFT JOIN dbcluster_private.segment_of(r.model, r.run_id, l.cluster) s ON true
LEFT JOIN LATERAL (
    SELECT min(finished_at) AS finished_at FROM dbcluster_private.runs WHERE run_id = l.run_id
) AS labelling ON true
WHERE l.block IS NOT NULL;
