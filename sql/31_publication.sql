-- Keeps `current_blocks`, the table behind current_assignments. Callers hold the model's row lock.
--
-- A row that a scoring lacks keeps its earlier label, so the current labels come from many runs.
-- Each block points to the run that gave most of them. The other labels are copied into the block,
-- in the order of their slots, so a query's cost does not grow with the model's history.

-- The blocks, each with the labels of the run that it points to.
CREATE OR REPLACE VIEW dbcluster_private.current_labels WITH (security_invoker) AS
SELECT c.*, main.*
FROM dbcluster_private.current_blocks c, LATERAL (
    SELECT clusters, distances, outliers FROM dbcluster_private.label_blocks
    WHERE run_id = c.run_id AND block = c.block OFFSET 0
) AS main;

-- The slots that a mask has, in order.
CREATE OR REPLACE FUNCTION dbcluster_private.slots_in(mask bit)
RETURNS TABLE (slot integer) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (sum(length(zeros) + 1) OVER (ORDER BY n) - 1)::integer
    FROM unnest(trim_array(string_to_array(mask::text, '1'), 1)) WITH ORDINALITY AS _ (zeros, n);
END;

-- A slot's place among those that the mask has: 1 for the first, and so on.
CREATE OR REPLACE FUNCTION dbcluster_private.place_among(mask bit, slot integer)
RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN bit_count("substring"(mask, 1, slot + 1));

-- The parts of a slot's current label.
CREATE OR REPLACE FUNCTION dbcluster_private.current_run(b dbcluster_private.current_labels, slot integer)
RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN is_set(b.others, slot) THEN b.other_runs[place_among(b.others, slot)] ELSE b.run_id END;

CREATE OR REPLACE FUNCTION dbcluster_private.current_cluster(b dbcluster_private.current_labels, slot integer)
RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN is_set(b.others, slot) THEN b.other_clusters[place_among(b.others, slot)] ELSE cluster_at(b.clusters, slot) END;

CREATE OR REPLACE FUNCTION dbcluster_private.current_distance(b dbcluster_private.current_labels, slot integer)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN is_set(b.others, slot) THEN b.other_distances[place_among(b.others, slot)] ELSE b.distances[slot + 1] END;

CREATE OR REPLACE FUNCTION dbcluster_private.is_current_outlier(b dbcluster_private.current_labels, slot integer)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN is_set(b.others, slot) THEN b.other_outliers[place_among(b.others, slot)] ELSE is_set(b.outliers, slot) END;

-- Whether a run's keys may mean other rows than an earlier run's. See dbcluster/pipeline/numbering.py.
CREATE OR REPLACE FUNCTION dbcluster_private.is_renumbered(numbering bigint, earlier bigint)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN numbering IS NOT NULL AND numbering IS DISTINCT FROM earlier;

-- Lays a run's labels over the model's current ones. A renumbered run replaces them.
CREATE OR REPLACE FUNCTION dbcluster_private.make_current(model_name text, run bigint)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT SET jit = off AS $$
BEGIN
    DELETE FROM current_blocks WHERE model = model_name AND is_renumbered(
        (SELECT numbering FROM runs WHERE run_id = run),
        (SELECT numbering FROM runs JOIN models ON run_id = newest_run WHERE models.model = model_name));
    UPDATE models SET newest_run = run, n_changes = n_changes + 1 WHERE model = model_name;

    INSERT INTO current_blocks
    SELECT model_name, new.block, main.run_id, new.present | survivors, main.others, copied.*
    FROM label_blocks AS new
    LEFT JOIN LATERAL (
        SELECT * FROM current_blocks WHERE model = model_name AND block = new.block OFFSET 0
    ) AS old ON true,
    LATERAL (SELECT coalesce(old.present & ~new.present, 0::bit(224))) AS _ (survivors),
    LATERAL (SELECT bit_count(survivors & ~old.others) > bit_count(new.present)) AS __ (old_run_stays),
    LATERAL (
        SELECT CASE WHEN old_run_stays THEN old.run_id ELSE run END,
            CASE WHEN old_run_stays THEN (old.others & old.present) | new.present ELSE survivors END
        OFFSET 0
    ) AS main (run_id, others),
    LATERAL (
        SELECT
            array_agg(CASE WHEN is_new THEN run ELSE current_run(b, slot) END),
            array_agg(CASE WHEN is_new THEN cluster_at(new.clusters, slot) ELSE current_cluster(b, slot) END),
            array_agg(CASE WHEN is_new THEN new.distances[slot + 1] ELSE current_distance(b, slot) END),
            array_agg(CASE WHEN is_new THEN is_set(new.outliers, slot) ELSE is_current_outlier(b, slot) END)
        FROM (SELECT * FROM current_labels WHERE model = model_name AND block = new.block OFFSET 0) AS b,
            LATERAL slots_in(main.others) AS slot,
            LATERAL (SELECT is_set(new.present, slot)) AS _ (is_new)
        WHERE bit_count(main.others) > 0
    ) AS copied
    WHERE new.run_id = run
    ON CONFLICT (model, block) DO UPDATE
    SET (run_id, present, others, other_runs, other_clusters, other_distances, other_outliers) = (
        excluded.run_id, excluded.present, excluded.others,
        excluded.other_runs, excluded.other_clusters, excluded.other_distances, excluded.other_outliers);
END
$$;

-- Removes one row's current label.
CREATE OR REPLACE FUNCTION dbcluster_private.forget_current(model_name text, its_block integer, slot integer)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    -- A copy is blanked and keeps its place, so that the later ones keep theirs.
    UPDATE current_blocks
    SET other_clusters[place_among(others, slot)] = -1, other_distances[place_among(others, slot)] = NULL,
        other_runs[place_among(others, slot)] = NULL, other_outliers[place_among(others, slot)] = NULL
    WHERE model = model_name AND block = its_block AND is_set(others, slot);

    UPDATE current_blocks SET present = set_bit(present, slot, 0) WHERE model = model_name AND block = its_block;
$$;

-- Publishes a version, or works out its current labels anew.
CREATE OR REPLACE FUNCTION dbcluster_private.publish_run(model_name text, run bigint)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE models SET published_run = run, newest_run = run, n_changes = n_changes + 1 WHERE model = model_name;
    UPDATE runs SET is_published = NOT is_published WHERE model = model_name AND is_published <> (run_id = run);
    DELETE FROM current_blocks WHERE model = model_name;
    INSERT INTO current_blocks (model, block, run_id, present, others)
    SELECT model_name, block, run, present, 0::bit(224) FROM label_blocks WHERE run_id = run;

    PERFORM make_current(model_name, run_id)
    FROM (SELECT run_id FROM runs WHERE base_run = run AND task = 'score' ORDER BY run_id) AS scorings;
END
$$;

-- An upgrade leaves it to this file to work out the current labels.
SELECT publish_run(model, published_run) FROM models m
WHERE published_run IS NOT NULL AND NOT EXISTS (SELECT FROM current_blocks WHERE model = m.model);
