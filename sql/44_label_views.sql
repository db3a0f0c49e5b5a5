-- Each row's label, from the tables that 31_keysets.sql and 31_publication.sql describe.
--
-- Both views go from a run to its keys, and from each key to its block. OFFSET 0 keeps that a
-- lookup, whose result PostgreSQL caches from one key to the next.
--
-- The LEFT JOIN drops no row and adds none, as the WHERE clause makes it an inner join. It is there
-- because PostgreSQL then works out the subquery's non-strict expressions at once. Otherwise each
-- row would carry its whole block of some kilobytes through the reader's own joins and sorts.

-- As is_set(), in a form that PostgreSQL applies after a LEFT JOIN. Moved into the lookup of a block,
-- it would keep that from being cached.
CREATE OR REPLACE FUNCTION dbcluster_private.is_present(mask bit, slot integer)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN nullif(get_bit(mask, slot), 0) IS NOT NULL;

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
    FROM dbcluster_private.keys k
    LEFT JOIN LATERAL (
        SELECT * FROM dbcluster_private.label_blocks WHERE run_id = r.run_id AND block = k.block OFFSET 0
    ) AS b ON true
    WHERE k.key_list = r.key_list AND dbcluster_private.is_present(b.present, k.slot)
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

-- `labelling` is the run that gave the label. The comparison of models lets a search for one run pass
-- over the other models, and in a CASE it can't tempt the planner to read the keys once for each run.
CREATE OR REPLACE VIEW dbcluster.current_assignments WITH (security_invoker) AS
SELECT r.model, r.version, coalesce(key_int::text, key_uuid::text, key_text) AS row_key,
    key_int, key_uuid, key_text, s.segment_id, s.segment_name, l.cluster, l.distance, l.is_outlier,
    labelling.run_id, labelling.finished_at AS assigned_at
FROM dbcluster_private.shown_runs r
LEFT JOIN LATERAL (
    SELECT k.block, k.key_int, k.key_uuid, k.key_text,
        dbcluster_private.current_run(b, k.slot) AS run_id,
        dbcluster_private.current_cluster(b, k.slot) AS cluster,
        dbcluster_private.current_distance(b, k.slot) AS distance,
        dbcluster_private.is_current_outlier(b, k.slot) AS is_outlier
    FROM dbcluster_private.keys k
    LEFT JOIN LATERAL (
        SELECT * FROM dbcluster_private.current_labels WHERE model = r.model AND block = k.block OFFSET 0
    ) AS b ON true
    WHERE k.key_list = r.keyset AND dbcluster_private.is_present(b.present, k.slot)
) AS l ON true
JOIN dbcluster_private.runs labelling
    ON labelling.run_id = l.run_id AND CASE WHEN labelling.model = r.model THEN true END
LEFT JOIN dbcluster_private.segment_of(r.model, r.run_id, l.cluster) s ON true
WHERE r.is_published AND l.block IS NOT NULL;
