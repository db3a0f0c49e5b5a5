-- Copies a job's input as the submitter, in the submitter's transaction, so that the job sees
-- just what their SELECT sees. The functions that run their query leave search_path alone, as
-- their views may depend on it.

CREATE OR REPLACE FUNCTION dbcluster_private.fetch_rows(source_rows refcursor, n integer)
RETURNS TABLE (key bigint, numbers lseg[], texts text[], vectors bytea[])
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE pg_catalog.format('FETCH %s FROM %I', n, source_rows);
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.check_snapshot_size(bytes float8)
RETURNS void LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
BEGIN
    IF bytes > 4e9 THEN
        RAISE 'the source is over the limit of 4 GB for a snapshot' USING
            ERRCODE = 'program_limit_exceeded', HINT = 'Set the option "read" to "direct".';
    END IF;
END
$$;

-- The least that a snapshot would take, by the table's statistics.
CREATE OR REPLACE FUNCTION dbcluster_private.expected_bytes(source regclass, layout jsonb)
RETURNS float8 LANGUAGE sql STABLE
RETURN (
    SELECT reltuples * 8 * jsonb_array_length(layout)
    FROM pg_class WHERE oid = source AND NOT row_security_active(source)
);

CREATE OR REPLACE FUNCTION dbcluster_private.check_snapshot(job dbcluster.jobs, source regclass, n_rows bigint)
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET work_mem = '128MB' AS $$
DECLARE
    bad record;
BEGIN
    IF n_rows = 0 AND job.task <> 'score' THEN
        RAISE 'source "%" has no rows', job.source USING ERRCODE = 'DC001',
            HINT = 'Check that it is filled, and that row security lets you see its rows.';
    ELSIF job.options ->> 'distance' = 'precomputed' THEN
        RETURN;  -- The rows are pairs.
    ELSIF job.k > n_rows THEN
        RAISE 'k = % is out of range: source "%" has % rows', job.k, job.source, n_rows
            USING ERRCODE = 'DC001', HINT = 'Give a smaller k.';
    ELSIF job.key IS NULL
        OR (job.model IS NULL AND NOT job.asked ? 'key')  -- find_key() has proved it
        OR EXISTS (SELECT FROM declared_keys(source) WHERE is_proof AND parts <@ key_parts(source, job.key))
    THEN
        RETURN;
    END IF;

    SELECT coalesce(int_key::text, text_key) AS key, count(*) INTO bad
    FROM chunks, unnest(keys, CASE WHEN keys IS NULL THEN texts[:][1:1] END) AS _ (int_key, text_key)
    WHERE job_id = job.id
    GROUP BY int_key, text_key
    HAVING count(*) > 1 OR num_nonnulls(int_key, text_key) = 0
    LIMIT 1;
    IF FOUND THEN
        RAISE 'key "%" is %', job.key,
            coalesce('repeated: ' || bad.count || ' rows have ' || quote_literal(left(bad.key, 100)),
                     'NULL in ' || bad.count || ' of the rows')
            USING ERRCODE = 'DC001',
            HINT = 'Name a unique, non-null column as the key, or several as key => ''(a, b)''.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.capture_input()
RETURNS trigger LANGUAGE plpgsql SET extra_float_digits = 1 SET cursor_tuple_fraction = 1 AS $$
DECLARE
    source constant pg_catalog.regclass := dbcluster_private.find_source(NEW.source);
    layout constant pg_catalog.jsonb := dbcluster_private.input_layout(NEW, source);
    has_int_key constant boolean := layout @> '[{"channel": "keys"}]';
    rows_per_chunk constant integer := dbcluster_private.chunk_rows(layout);
    source_rows pg_catalog.refcursor;
    stored record;
    n_rows bigint;
    n_chunks integer;
    bytes bigint := 0;
BEGIN
    IF NEW.options ->> 'read' IS DISTINCT FROM 'direct' THEN
        PERFORM dbcluster_private.check_snapshot_size(dbcluster_private.expected_bytes(source, layout));
        n_rows := 0;
        n_chunks := 0;
        OPEN source_rows NO SCROLL FOR EXECUTE dbcluster_private.input_query(NEW, source);
        LOOP
            INSERT INTO dbcluster_private.chunks
            SELECT NEW.id, n_chunks,
                pg_catalog.array_agg(key) FILTER (WHERE has_int_key),
                pg_catalog.array_agg(numbers) FILTER (WHERE numbers IS NOT NULL),
                pg_catalog.array_agg(texts) FILTER (WHERE texts IS NOT NULL),
                pg_catalog.array_agg(vectors) FILTER (WHERE vectors IS NOT NULL)
            FROM dbcluster_private.fetch_rows(source_rows, rows_per_chunk)
            HAVING pg_catalog.count(*) > 0
            RETURNING
                coalesce(pg_catalog.array_length(keys, 1), pg_catalog.array_length(texts, 1)) AS n_rows,
                coalesce(pg_catalog.pg_column_size(keys), 0) + coalesce(pg_catalog.pg_column_size(numbers), 0)
                + coalesce(pg_catalog.pg_column_size(texts), 0) + coalesce(pg_catalog.pg_column_size(vectors), 0)
                AS bytes
            INTO stored;
            EXIT WHEN NOT FOUND;
            n_rows := n_rows + stored.n_rows;
            n_chunks := n_chunks + 1;
            IF n_chunks = 4 THEN
                -- Once glibc has freed one large block, it keeps smaller ones for reuse. That spares
                -- a page fault for each page of each chunk, which is a sixth of a large copy's time.
                PERFORM pg_catalog.octet_length(pg_catalog.repeat(pg_catalog.repeat('.', 4000), 3000));
            END IF;
            bytes := bytes + stored.bytes;
            PERFORM dbcluster_private.check_snapshot_size(bytes);
        END LOOP;
        CLOSE source_rows;
        PERFORM dbcluster_private.check_snapshot(NEW, source, n_rows);
    END IF;

    INSERT INTO dbcluster_private.inputs
    SELECT NEW.id, nspname, relname, layout, n_rows, n_chunks
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = source::pg_catalog.oid;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER capture AFTER INSERT ON dbcluster.jobs
FOR EACH ROW WHEN (NEW.task = 'score' OR NEW.base_run IS NULL) EXECUTE FUNCTION dbcluster_private.capture_input();
