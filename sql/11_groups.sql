-- The column that the option "group_by" names. A group is known by its value as text, which must
-- be the same for equal values, in every session, and from a table or from predict()'s JSON.

-- How a value of this type becomes that text. Any type can, by way of JSON.
CREATE OR REPLACE FUNCTION dbcluster_private.group_kind(type_id oid)
RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT CASE
        WHEN oid = ANY ('{int2, int4, int8}'::regtype[]) THEN 'int'
        WHEN oid = ANY ('{float4, float8, numeric}'::regtype[]) THEN 'number'
        WHEN oid = ANY ('{timestamp, timestamptz}'::regtype[]) THEN typname::text COLLATE "default"
        WHEN oid = 'bpchar'::regtype THEN 'padded'
        WHEN typname = 'citext' THEN 'caseless'
        WHEN typcategory IN ('S', 'E') OR oid = ANY ('{bool, uuid, date}'::regtype[]) THEN 'text'
        ELSE 'json'
    END
    FROM pg_type WHERE oid = type_id);

-- The SQL expression that gives a group's text from the source's column.
CREATE OR REPLACE FUNCTION dbcluster_private.group_expression(name text, type_id oid)
RETURNS text LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN coalesce(
        format(CASE group_kind(type_id)
            WHEN 'number' THEN 'pg_catalog.trim_scale(%I::text::numeric)::text'
            WHEN 'caseless' THEN 'pg_catalog.lower(%I::text)'
            WHEN 'json' THEN $e$(pg_catalog.to_jsonb(%I) #>> '{}')$e$
        END || ' COLLATE "C"', name),
        text_expression(name, type_id));
END
$$;

-- The same text, from the value as to_jsonb() gives it.
CREATE OR REPLACE FUNCTION dbcluster_private.group_text(given jsonb, kind text)
RETURNS text LANGUAGE plpgsql STABLE SET timezone = 'UTC' AS $$
DECLARE
    value constant text := given #>> '{}';
BEGIN
    RETURN CASE
        WHEN kind IN ('int', 'number') THEN trim_scale(value::numeric)::text
        WHEN kind = 'padded' THEN rtrim(value)
        WHEN kind = 'caseless' THEN lower(value)
        WHEN kind = 'timestamp' THEN replace(to_json(value::timestamp) #>> '{}', 'T', ' ')
        WHEN kind = 'timestamptz' THEN replace(replace(to_json(value::timestamptz) #>> '{}', 'T', ' '), '+00:00', '+00')
        ELSE value
    END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;  -- No group has such a value.
END
$$;

-- The groups in the source's first rows, to the next power of two, for the estimate of the job's time.
-- Refuses a fit that has too many even there. The worker counts the rest. Hashes sort faster than text.
CREATE OR REPLACE FUNCTION dbcluster_private.rough_group_count(job dbcluster.jobs, source regclass, user_path text)
RETURNS integer LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    most constant integer := least(10000, 100000 / job.k);
    is_over constant boolean[] := probe(source, ARRAY(
        SELECT format('pg_catalog.count(DISTINCT pg_catalog.hashtext(%s)) > %s', group_expression(name, type_id), bound)
        FROM source_columns(source), unnest(most || ARRAY(SELECT 1 << generate_series(0, 13))) WITH ORDINALITY AS bound
        WHERE name = job.options ->> 'group_by' ORDER BY ordinality), 100000, user_path);
BEGIN
    IF is_over[1] THEN
        RAISE '"%" has too many values: the limit is % groups%', job.options ->> 'group_by', most,
            CASE WHEN most < 10000 THEN format(' for k = %s, or 100000 clusters in all', job.k) ELSE '' END
            USING ERRCODE = 'DC001', HINT = 'Group by a coarser column, or fit views that each hold some of the groups.';
    END IF;
    RETURN 1 << cardinality(array_positions(is_over, true));
END
$$;
