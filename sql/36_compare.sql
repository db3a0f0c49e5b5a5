-- How two runs' clusters overlap. 31_keysets.sql describes how their labels are stored.

CREATE OR REPLACE FUNCTION dbcluster_private.visible_run(run bigint)
RETURNS dbcluster_private.runs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    seen runs;
BEGIN
    SELECT * INTO seen FROM runs WHERE run_id = run;
    IF NOT FOUND THEN
        RAISE 'run % does not exist, has not finished, or is not shared with you', coalesce(run::text, 'NULL')
            USING ERRCODE = 'DC002', HINT = 'See dbcluster.runs for the runs that you may read.';
    END IF;
    RETURN seen;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.check_comparable(a dbcluster_private.runs, b dbcluster_private.runs)
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    IF coalesce(a.base_run, a.run_id) = coalesce(b.base_run, b.run_id) AND has_no_key(a) THEN
        RETURN;  -- They come from one tree.
    ELSIF has_no_key(a) OR has_no_key(b) THEN
        RAISE 'run % has no key, so its rows cannot be matched', CASE WHEN has_no_key(a) THEN a.run_id ELSE b.run_id END
            USING ERRCODE = 'DC001', HINT = 'Give the source a unique column, and cluster it again.';
    ELSIF key_column(a.run_id) <> key_column(b.run_id) THEN
        RAISE 'the keys of run % are of kind %, and those of run % of kind %, so they cannot be matched',
            a.run_id, a.key_kind, b.run_id, b.key_kind
            USING ERRCODE = 'DC001', HINT = 'Compare runs with keys of one type. A view can cast a key.';
    ELSIF a.source = b.source AND a.key <> b.key AND a.keyset <> b.keyset THEN
        RAISE 'run % knows the rows of % by %, and run % by %, so their keys cannot be matched',
            a.run_id, a.source, a.key, b.run_id, b.key
            USING ERRCODE = 'DC001', HINT = 'Compare runs with the same key.';
    ELSIF NOT spell_alike(a.key_spelling, b.key_spelling) THEN
        RAISE 'run % spelled its keys under %, and run % under %, so they cannot be matched',
            a.run_id, a.key_spelling, b.run_id, b.key_spelling
            USING ERRCODE = 'DC001', HINT = 'SET these as one run had them, and submit the other again.';
    END IF;
END
$$;

-- The blocks in which two keysets have the same keys in the same slots. Two that were made from the
-- same rows are alike throughout.
CREATE OR REPLACE FUNCTION dbcluster_private.aligned_blocks(keyset_a bigint, keyset_b bigint)
RETURNS TABLE (block integer) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.block FROM dbcluster_private.key_blocks a
    WHERE a.keyset = keyset_a AND (keyset_a = keyset_b OR EXISTS (
        SELECT FROM dbcluster_private.key_blocks b
        WHERE b.keyset = keyset_b AND b.block = a.block AND b.present = a.present AND b.keys = a.keys OFFSET 0));
END;

-- A run's labels outside some blocks, each with its packed key.
CREATE OR REPLACE FUNCTION dbcluster_private.keyed_labels(run bigint, its_keyset bigint, passed_over integer[])
RETURNS TABLE (key bytea, cluster integer) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT rtrim(substr(keys, slot * width + 1, width), '\x00'), dbcluster_private.cluster_at(clusters, slot)
    FROM (
        SELECT l.present, l.clusters, k.keys, length(k.keys) / 224 AS width, generate_series(0, 223) AS slot
        FROM dbcluster_private.label_blocks l, LATERAL (
            -- The concatenation fetches a toasted value once, and not for each slot.
            SELECT keys || '' AS keys FROM dbcluster_private.key_blocks WHERE keyset = its_keyset AND block = l.block OFFSET 0
        ) AS k
        WHERE l.run_id = run AND l.block NOT IN (SELECT unnest(passed_over))
    ) AS slots
    WHERE dbcluster_private.is_set(present, slot)
    OFFSET 0;  -- or else each row would carry its whole block through the join
END;

-- Aligned blocks are compared slot by slot, and only the other rows are joined by their keys.
-- The planner can't know how many those are, and a nested loop over them could take hours.
CREATE OR REPLACE FUNCTION dbcluster.compare(run_a bigint, run_b bigint)
RETURNS TABLE (cluster_a integer, cluster_b integer, count bigint, ari float8)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET jit = off SET work_mem = '64MB'
SET enable_nestloop = off SET enable_mergejoin = off SET enable_sort = off AS $$
DECLARE
    a constant runs := visible_run(run_a);
    b constant runs := visible_run(run_b);
    aligned integer[];
BEGIN
    PERFORM check_comparable(a, b);
    aligned := ARRAY(SELECT block FROM aligned_blocks(a.keyset, b.keyset));

    RETURN QUERY
    WITH shared_rows (in_a, in_b) AS (
        SELECT cluster_at(of_a, slot), cluster_at(of_b, slot)
        FROM (
            SELECT present, of_a, of_b, generate_series(0, 223) AS slot
            FROM (
                SELECT x.present & y.present, x.clusters, y.clusters
                FROM label_blocks x JOIN label_blocks y USING (block)
                WHERE x.run_id = run_a AND y.run_id = run_b AND block IN (SELECT unnest(aligned)) OFFSET 0
            ) AS blocks (present, of_a, of_b)
        ) AS slots
        WHERE is_set(present, slot)
        UNION ALL
        SELECT x.cluster, y.cluster
        FROM keyed_labels(run_a, a.keyset, aligned) x JOIN keyed_labels(run_b, b.keyset, aligned) y USING (key)
    ), cells AS MATERIALIZED (
        SELECT in_a, in_b, count(*) AS n FROM shared_rows GROUP BY in_a, in_b
    ), pairs (in_both, in_one_of_a, in_one_of_b, in_all) AS (
        -- Ordered pairs of rows that lie in one cell, in one cluster of each run, and anywhere.
        SELECT sum(n * (n - 1::numeric)),
            (SELECT sum(size * (size - 1)) FROM (SELECT sum(n) AS size FROM cells GROUP BY in_a) AS sizes),
            (SELECT sum(size * (size - 1)) FROM (SELECT sum(n) AS size FROM cells GROUP BY in_b) AS sizes),
            sum(n) * (sum(n) - 1)
        FROM cells
    )
    SELECT in_a, in_b, n, (
        -- Hubert and Arabie's adjusted Rand index. It is 0 / 0 only where the two runs agree.
        SELECT coalesce(
            (2 * (in_both * in_all - in_one_of_a * in_one_of_b))::float8
                / nullif((in_one_of_a + in_one_of_b) * in_all - 2 * in_one_of_a * in_one_of_b, 0)::float8,
            1)
        FROM pairs)
    FROM cells ORDER BY in_a, n DESC, in_b;
    IF NOT FOUND THEN
        RAISE 'runs % and % have no key in common', run_a, run_b
            USING ERRCODE = 'DC001', HINT = 'Compare runs on the same rows, with the same key.';
    END IF;
END
$$;
