-- How labels are stored.
--
-- Runs on one source nearly always have the same keys, so they share a keyset. It gives each key
-- a lasting slot in a block. A run stores one row of `label_blocks` for each block that it has keys
-- in, with an entry for each slot. Slots count from 0.
--
-- A keyset serves one model, or one holder's runs on one source. Workers add keys to it. A key
-- goes when the last run that has it goes.

-- is_set(), element_at() and cluster_at() are not STRICT, which the label views count on.
CREATE OR REPLACE FUNCTION dbcluster_private.is_set(mask bit, slot integer)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN get_bit(mask, slot) <> 0;

CREATE OR REPLACE FUNCTION dbcluster_private.element_at(elements anyarray, slot integer)
RETURNS anyelement LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT elements[slot OPERATOR(pg_catalog.+) 1]';

-- The low bytes of all 224 clusters come first. The two higher bytes follow in the same way, unless
-- they are all 0. Noise is stored as 0.
CREATE OR REPLACE FUNCTION dbcluster_private.cluster_at(clusters bytea, slot integer)
RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(nullif(
    get_byte(clusters, slot) + CASE WHEN length(clusters) = 224 THEN 0
        ELSE 256 * get_byte(clusters, 224 + slot) + 65536 * get_byte(clusters, 448 + slot) END,
    0), -1);

CREATE OR REPLACE FUNCTION dbcluster_private.key_column(run bigint)
RETURNS text LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN (SELECT key_column FROM dbcluster.runs WHERE run_id = run);
END
$$;

-- A query for a whole run goes through every key of the run's `key_list`, which is normally its
-- keyset. A run that has only a small part of a large keyset gets a list of its own, with the same
-- slots, whose id is minus the run's.
CREATE OR REPLACE FUNCTION dbcluster_private.needs_own_list(n_rows bigint, n_keys bigint)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN n_keys > 8 * n_rows + 10000;

CREATE OR REPLACE FUNCTION dbcluster_private.list_keys_of_small_runs(grown bigint, n_keys bigint)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT SET jit = off SET enable_nestloop = off AS $$
DECLARE
    run bigint;
BEGIN
    FOR run IN
        SELECT run_id FROM runs WHERE keyset = grown AND key_list = grown AND needs_own_list(n_rows, n_keys)
        FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        INSERT INTO keys
        SELECT -run, key_int, block, slot, key_uuid, key_text
        FROM keys JOIN (SELECT block, present FROM label_blocks WHERE run_id = run) AS own USING (block)
        WHERE key_list = grown AND is_set(present, slot);
        UPDATE runs SET key_list = -run WHERE run_id = run;
    END LOOP;
END
$$;

-- Gives key lists to the small runs that an upgrade brought along.
SELECT list_keys_of_small_runs(keyset, sum(bit_count(present))::bigint) FROM key_blocks GROUP BY keyset;

-- Empties the slots of a packed block that `kept` does not have.
CREATE OR REPLACE FUNCTION dbcluster_private.keep_packed_keys(packed bytea, kept bit)
RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN (
    SELECT string_agg(
        CASE WHEN dbcluster_private.is_set(kept, slot) THEN substr(packed, slot * width + 1, width)
            ELSE decode(repeat('00', width), 'hex') END,
        '' ORDER BY slot)
    FROM generate_series(0, 223) AS slot, (VALUES (length(packed) / 224)) AS _ (width)
);

CREATE OR REPLACE FUNCTION dbcluster_private.delete_unused_keys(swept bigint)
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT SET jit = off AS $$
DECLARE
    users constant bigint[] := ARRAY(SELECT run_id FROM runs WHERE keyset = swept ORDER BY run_id DESC);
    kept_by_block jsonb;
BEGIN
    IF users = '{}' THEN
        DELETE FROM keys WHERE key_list = swept;
        DELETE FROM key_blocks WHERE keyset = swept;
        DELETE FROM keysets WHERE keyset = swept;
        RETURN;
    END IF;

    WITH usage AS MATERIALIZED (
        SELECT block, present, CASE
            -- The newest run mostly has them all, which spares a look at the others.
            WHEN present = (SELECT present FROM label_blocks WHERE run_id = users[1] AND block = stored.block)
            THEN present
            ELSE (SELECT bit_or(present) FROM label_blocks WHERE run_id = ANY (users) AND block = stored.block)
        END AS kept
        FROM key_blocks AS stored WHERE keyset = swept
    )
    SELECT jsonb_object_agg(block, coalesce(kept, 0::bit(224))) INTO kept_by_block
    FROM usage WHERE kept IS DISTINCT FROM present;
    IF kept_by_block IS NULL THEN
        RETURN;
    END IF;

    DELETE FROM keys WHERE key_list = swept AND substr(kept_by_block ->> block::text, slot + 1, 1) = '0';
    DELETE FROM key_blocks WHERE keyset = swept AND (kept_by_block ->> block::text)::bit(224) = 0::bit(224);
    UPDATE key_blocks
    SET present = (kept_by_block ->> block::text)::bit(224),
        keys = keep_packed_keys(keys, (kept_by_block ->> block::text)::bit(224))
    WHERE keyset = swept AND kept_by_block ? block::text;
END
$$;

-- Waits for nobody. A keyset that is locked, or that a running job counts on, stays marked, and
-- is swept when the next job ends.
CREATE OR REPLACE FUNCTION dbcluster_private.sweep_keysets()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    marked bigint;
BEGIN
    FOR marked IN SELECT keyset FROM keysets_to_sweep EXCEPT SELECT keyset FROM keyset_claims LOOP
        PERFORM FROM keysets WHERE keyset = marked FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND AND EXISTS (SELECT FROM keysets WHERE keyset = marked);
        CONTINUE WHEN EXISTS (SELECT FROM keyset_claims WHERE keyset = marked);  -- it came before the lock
        DELETE FROM keysets_to_sweep WHERE keyset = marked;
        PERFORM delete_unused_keys(marked);
    END LOOP;
    RETURN NULL;
END
$$;

-- When an attempt ends, the keys that it added have either become a run's or are of no use.
CREATE OR REPLACE FUNCTION dbcluster_private.release_keyset()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    WITH released AS (DELETE FROM keyset_claims WHERE job_id = OLD.id RETURNING keyset)
    INSERT INTO keysets_to_sweep SELECT keyset FROM released WHERE NEW.status IS DISTINCT FROM 'succeeded';
    RETURN NULL;
END
$$;

-- Triggers fire in the order of their names.
CREATE OR REPLACE TRIGGER release_keyset AFTER UPDATE OF status OR DELETE ON dbcluster.jobs
FOR EACH ROW WHEN (OLD.status = 'running') EXECUTE FUNCTION dbcluster_private.release_keyset();

CREATE OR REPLACE TRIGGER sweep_keysets AFTER UPDATE OF status OR DELETE ON dbcluster.jobs
FOR EACH ROW WHEN (OLD.status = 'running') EXECUTE FUNCTION dbcluster_private.sweep_keysets();

CREATE OR REPLACE TRIGGER sweep_keysets AFTER DELETE ON dbcluster_private.runs
FOR EACH STATEMENT EXECUTE FUNCTION dbcluster_private.sweep_keysets();
