-- The query that reads a job's input. Snapshots and direct reads both run it.

-- Text that is the same in every session, whatever its time zone and date style.
CREATE OR REPLACE FUNCTION dbcluster_private.text_expression(name text, type_id oid)
RETURNS text LANGUAGE sql STABLE
RETURN format(
    CASE type_id
        WHEN 'timestamptz'::regtype THEN
            -- The zone goes before BC, and infinity has none.
            $$pg_catalog.replace(pg_catalog.replace(pg_catalog.replace($$
            || $$pg_catalog.to_json(%I AT TIME ZONE 'UTC') #>> '{}' || '+00', 'T', ' '), ' BC+00', '+00 BC'), 'y+00', 'y')$$
        WHEN 'timestamp'::regtype THEN $$pg_catalog.replace(pg_catalog.to_json(%I) #>> '{}', 'T', ' ')$$
        WHEN 'date'::regtype THEN $$pg_catalog.to_json(%I) #>> '{}'$$
        ELSE '%I::text'
    END || ' COLLATE "C"',
    name
);

CREATE OR REPLACE FUNCTION dbcluster_private.read_expression(name text, type_id oid, kind text)
RETURNS text LANGUAGE sql STABLE
RETURN CASE
    WHEN kind = 'int' THEN format('%I::int8', name)
    WHEN kind = 'number' THEN format('%I::float8', name)
    WHEN kind = 'money' THEN format('%I::numeric::float8', name)
    WHEN kind = 'boolean' THEN format('%I::bool::int4::float8', name)
    WHEN kind = 'date' THEN format($$pg_catalog.date_part('epoch', %I) / 86400$$, name)
    WHEN kind IN ('timestamp', 'timestamptz', 'interval')
        THEN format($$pg_catalog.date_part('epoch', %I)$$, name)
    WHEN kind = 'array'
        THEN format($$pg_catalog.array_send(pg_catalog.array_replace(%I::float8[], NULL, 'NaN'))$$, name)
    -- A row's binary form ends with its value's. That spares naming pgvector's own function, whose
    -- schema the reader may not be allowed to use.
    WHEN kind IN ('vector', 'halfvec') THEN format('pg_catalog.substr(pg_catalog.record_send(ROW(%I)), 13)', name)
    ELSE dbcluster_private.text_expression(name, type_id)
END;

-- How a key is read. With none, the rows are numbered. All NULL if the source lacks the column.
CREATE OR REPLACE FUNCTION dbcluster_private.key_input(
    source regclass, key text, OUT kind text, OUT expression text, OUT type_id oid
) LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    parts constant text[] := ARRAY(SELECT match_column(source, part) FROM unnest(key_parts(source, key)) AS part);
BEGIN
    IF key IS NULL THEN
        SELECT 'int', 'pg_catalog.row_number() OVER ()', 'int8'::regtype INTO kind, expression, type_id;
    ELSIF cardinality(parts) = 1 THEN
        SELECT key_kind, read_expression(name, c.type_id, key_kind), c.type_id INTO kind, expression, type_id
        FROM source_columns(source) AS c WHERE name = parts[1];
    ELSIF array_position(parts, NULL) IS NULL THEN
        SELECT 'text', key_name(parts) || '::text COLLATE "C"', 'record'::regtype INTO kind, expression, type_id;
    END IF;
END
$$;

-- The columns that a job reads, in order: each with its role, its kind, the array of a chunk
-- that carries it, and the expression that reads it.
CREATE OR REPLACE FUNCTION dbcluster_private.input_columns(job dbcluster.jobs, source regclass)
RETURNS TABLE (name text, role text, kind text, channel text, expression text, type_id oid)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT coalesce(job.key, 'row number'), 'key', kind, CASE kind WHEN 'int' THEN 'keys' ELSE 'texts' END,
        CASE WHEN job.options ->> 'read' IS DISTINCT FROM 'direct'
            AND NOT spell_alike(job.asked -> 'key_spelling', key_spelling(source, job.key))
        THEN format('dbcluster.key_text((%s), %L) COLLATE "C"',
            (SELECT string_agg(quote_ident(part), ', ') FROM unnest(key_parts(source, job.key)) AS part), job.asked -> 'key_spelling')
        ELSE expression END,
        type_id
    FROM key_input(source, job.key)
    WHERE job.options ->> 'distance' IS DISTINCT FROM 'precomputed';

    RETURN QUERY
    WITH wanted (name, role, part, position) AS (
        SELECT name,
            CASE WHEN job.options ->> 'distance' = 'precomputed' AND position <= 2
                THEN 'pair' ELSE 'feature' END,
            2, position
        FROM unnest(job.features) WITH ORDINALITY AS _ (name, position)
        UNION ALL
        SELECT entry ->> 'name', 'candidate', 2, position
        FROM jsonb_array_elements(job.columns) WITH ORDINALITY AS _ (entry, position)
        WHERE entry ->> 'role' = 'candidate'
        UNION ALL
        SELECT name, 'describe', 3, position
        FROM jsonb_array_elements_text(job.options -> 'describe') WITH ORDINALITY AS _ (name, position)
        UNION ALL
        VALUES (job.truth, 'truth', 4, 1), (job.labels, 'labels', 5, 1),
            (job.options ->> 'row_weight', 'weight', 6, 1)
    )
    SELECT name, role, read_as.kind,
        CASE
            WHEN role NOT IN ('feature', 'candidate', 'describe', 'weight') OR read_as.kind = 'category' THEN 'texts'
            WHEN read_as.kind IN ('array', 'vector', 'halfvec') THEN 'vectors'
            ELSE 'numbers'
        END,
        format(
            -- Free text may be of any length, and its beginning is enough to describe it by.
            CASE WHEN role IN ('candidate', 'describe') AND read_as.kind = 'category'
                THEN 'pg_catalog.left(%s, 500)' ELSE '%s' END,
            CASE WHEN type_id IS NOT NULL AND key_kind IS NULL THEN read_coordinate(source, name)
                ELSE read_expression(name, type_id, CASE role WHEN 'pair' THEN 'text' ELSE read_as.kind END) END),
        type_id
    FROM wanted
    LEFT JOIN source_columns(source) AS c USING (name),
    LATERAL (
        SELECT CASE WHEN role = 'pair' THEN c.key_kind
                    WHEN role IN ('truth', 'labels') AND type_id IS NOT NULL THEN 'category'
                    ELSE c.kind END
    ) AS read_as (kind)
    WHERE name IS NOT NULL
    ORDER BY part, position;

    RETURN QUERY
    SELECT name, 'group', group_kind(type_id), 'texts', group_expression(name, type_id), type_id
    FROM source_columns(source) WHERE name = job.options ->> 'group_by';
END
$$;

-- The last two are for writing rules: whether the column may compare otherwise in SQL than the values
-- that were read, and the expression for a coordinate.
CREATE OR REPLACE FUNCTION dbcluster_private.input_layout(job dbcluster.jobs, source regclass)
RETURNS jsonb LANGUAGE sql STABLE
RETURN (
    SELECT jsonb_agg(jsonb_build_object('name', name, 'role', role, 'kind', kind, 'channel', channel,
        'is_single', coalesce(type_id IN ('float4'::regtype, 'float4[]'::regtype), false),
        'needs_cast', attname IS NOT NULL
            AND type_id <> ALL ('{int2, int4, int8, float4, float8, money, text, varchar, bpchar}'::regtype[])
            AND format_type(type_id, atttypmod) !~ '^numeric\((\d|1[0-5]),',
        'expression', CASE WHEN attname IS NULL AND channel = 'numbers' THEN expression END) ORDER BY ordinality)
    FROM dbcluster_private.input_columns(job, source) WITH ORDINALITY
    LEFT JOIN pg_attribute ON attrelid = source AND attname = name
);

-- Numbers travel four to a line segment, as PostgreSQL spends more on each element of an array
-- than on its bytes. The last segment is filled up with zeros. NULL becomes a NaN that is marked by
-- its payload (NULL_BITS in the worker), since a rule need not shut it out as it must a real NaN.
CREATE OR REPLACE FUNCTION dbcluster_private.in_fours(expressions text[])
RETURNS text[] LANGUAGE sql STABLE
RETURN (
    SELECT array_agg(
        format(
            $$pg_catalog.lseg(pg_catalog.point(coalesce(%s, 'NaN(1)'), coalesce(%s, 'NaN(1)')), $$
            || $$pg_catalog.point(coalesce(%s, 'NaN(1)'), coalesce(%s, 'NaN(1)')))$$,
            VARIADIC (expressions || array_fill('0::float8'::text, '{3}'))[i : i + 3])
        ORDER BY i)
    FROM generate_series(1, cardinality(expressions), 4) AS i
);

CREATE OR REPLACE FUNCTION dbcluster_private.array_expression(elements text[])
RETURNS text LANGUAGE sql STABLE
RETURN coalesce('ARRAY[' || array_to_string(elements, ', ') || ']', 'NULL');

-- One row per source row, of (key, numbers, texts, vectors). A WHERE clause may be appended.
CREATE OR REPLACE FUNCTION dbcluster_private.input_query(job dbcluster.jobs, source regclass)
RETURNS text LANGUAGE sql STABLE SET search_path FROM CURRENT
RETURN (
    SELECT format(
        'SELECT %s::int8 AS key, %s::pg_catalog.lseg[] AS numbers, %s::text[] AS texts, '
        '%s::bytea[] AS vectors FROM %s',
        coalesce(min(expression) FILTER (WHERE channel = 'keys'), 'NULL'),
        array_expression(in_fours(array_agg(expression) FILTER (WHERE channel = 'numbers'))),
        array_expression(array_agg(expression) FILTER (WHERE channel = 'texts')),
        array_expression(array_agg(expression) FILTER (WHERE channel = 'vectors')),
        qualified_name(source))
    FROM input_columns(job, source)
);

-- Rows to a chunk, for about a megabyte. A vector's length is unknown, so it counts as 512.
CREATE OR REPLACE FUNCTION dbcluster_private.chunk_rows(layout jsonb)
RETURNS integer LANGUAGE sql IMMUTABLE
RETURN (
    SELECT greatest(16, least(8192, 140000 / sum(CASE c ->> 'channel' WHEN 'vectors' THEN 512 ELSE 1 END)))
    FROM jsonb_array_elements(layout) AS c
);
