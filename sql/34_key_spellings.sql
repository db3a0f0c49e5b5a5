-- Finds a key however it is spelled. Keys that are neither integers nor uuids are stored as text, but
-- 7 is the key 7.00, and a moment is the same in every time zone.

-- The type of each of a key's columns. Only built-in types are named, as forget() casts to them
-- with our rights. Any other counts as text, which for citext is in either case.
CREATE OR REPLACE FUNCTION dbcluster_private.key_types(source regclass, key text)
RETURNS text[] LANGUAGE sql STABLE SET search_path FROM CURRENT
RETURN (
    SELECT array_agg(
        CASE
            WHEN t.typname = 'citext' THEN 'citext'
            WHEN t.typnamespace <> 'pg_catalog'::regnamespace THEN 'text'
            ELSE format_type(t.oid, greatest(atttypmod, declared.typtypmod))
        END ORDER BY position)
    FROM unnest(key_parts(source, key)) WITH ORDINALITY AS _ (name, position)
    JOIN pg_attribute ON attrelid = source AND attname = name
    JOIN pg_type declared ON declared.oid = atttypid
    JOIN pg_type t ON t.oid = base_type(atttypid)
);

CREATE OR REPLACE FUNCTION dbcluster_private.literal_pattern(literal text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN regexp_replace(literal, '[][\\^$.|?*+(){}]', '\\\&', 'g');

-- A regular expression for the stored spellings of one column's value. NULL if the column can't
-- hold it. `is_field` is false where that column is the whole key.
CREATE OR REPLACE FUNCTION dbcluster_private.value_pattern(given text, type_name text, spelling text, is_field boolean)
RETURNS text LANGUAGE plpgsql SET search_path FROM CURRENT SET extra_float_digits = 1 AS $$
DECLARE
    type_id constant oid := to_regtype(CASE type_name WHEN 'citext' THEN 'text' ELSE type_name END);
    spelled text;
BEGIN
    IF type_id = ANY ('{int2, int4, int8, numeric}'::regtype[]) THEN
        spelled := trim_scale(given::numeric);
        RETURN literal_pattern(spelled) || CASE WHEN spelled LIKE '%.%' THEN '0*' ELSE '(\.0+)?' END;
    END IF;

    -- A cast to the column's precision or length may change the value, and it is then another key.
    EXECUTE format('SELECT %s FROM (SELECT $1::%s) AS _ (value) WHERE value = $1::%s',
        CASE
            WHEN is_field THEN 'left(substr(dbcluster.key_text(ROW(value), $2), 2), -1)'
            WHEN spelling IS NOT NULL THEN 'dbcluster.key_text(value, $2)'
            ELSE text_expression('value', type_id)
        END,
        CASE type_name WHEN 'citext' THEN 'text' ELSE type_name END, format_type(type_id, -1))
    INTO spelled USING given, spelling;
    IF type_name <> 'citext' THEN
        RETURN literal_pattern(spelled);
    END IF;
    RETURN (
        SELECT string_agg(
            CASE WHEN lower(letter) = upper(letter) THEN literal_pattern(letter)
                ELSE format('(%s|%s)', lower(letter), upper(letter)) END,
            '' ORDER BY position)
        FROM string_to_table(spelled, NULL) WITH ORDINALITY AS _ (letter, position));
EXCEPTION WHEN data_exception OR undefined_function THEN  -- the latter for a type with no =
    RETURN NULL;
END
$$;

-- The fields of a row's text, such as (7, "a, b"). An empty one is NULL.
CREATE OR REPLACE FUNCTION dbcluster_private.row_fields(given text)
RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(
    SELECT coalesce(regexp_replace(field[1], '["\\](.)', '\1', 'g'), nullif(btrim(field[2]), ''))
    FROM regexp_matches(
        substring(given FROM '^\s*\((.*)\)\s*$') || ',', '\s*"((?:[^"\\]|""|\\.)*)"\s*,|([^,"]*),', 'g') AS field
);

-- As value_pattern(), for the whole key of a job that was asked like this.
CREATE OR REPLACE FUNCTION dbcluster_private.key_pattern(given text, asked jsonb)
RETURNS text LANGUAGE sql SET search_path FROM CURRENT
RETURN (
    SELECT CASE
        WHEN cardinality(types) = 1 THEN value_pattern(given, types[1], asked ->> 'key_spelling', false)
        WHEN cardinality(types) = cardinality(row_fields(given)) THEN (
            SELECT '\(' || string_agg(pattern, ',' ORDER BY position) || '\)'
            FROM unnest(row_fields(given), types) WITH ORDINALITY AS _ (field, type_name, position),
                LATERAL (
                    SELECT CASE WHEN field IS NULL THEN ''
                        ELSE value_pattern(field, type_name, asked ->> 'key_spelling', true) END
                ) AS __ (pattern)
            HAVING count(pattern) = count(*))
    END
    FROM (SELECT ARRAY(SELECT jsonb_array_elements_text(asked -> 'key_types'))) AS _ (types)
);

-- Regular expressions for all the spellings that these jobs may have given to a key.
CREATE OR REPLACE FUNCTION dbcluster_private.key_patterns(given text, job_ids bigint[])
RETURNS text[] LANGUAGE sql SET search_path FROM CURRENT
RETURN ARRAY(
    SELECT pattern FROM (
        SELECT literal_pattern(given)
        UNION
        SELECT key_pattern(given, kind) FROM (
            SELECT DISTINCT jsonb_strip_nulls(
                jsonb_build_object('key_types', asked -> 'key_types', 'key_spelling', asked -> 'key_spelling'))
            FROM dbcluster.jobs WHERE id = ANY (job_ids)
        ) AS kinds (kind)
    ) AS _ (pattern)
    WHERE pattern IS NOT NULL
);

-- The spellings under which a run may hold a key, as in its `row_key`.
CREATE OR REPLACE FUNCTION dbcluster_private.spellings_in_run(run dbcluster_private.runs, given text, patterns text[])
RETURNS SETOF text LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    pattern text;
BEGIN
    IF run.key_kind = 'int' THEN
        RETURN QUERY SELECT given::numeric::bigint::text WHERE scale(trim_scale(given::numeric)) = 0;
    ELSIF run.key_kind = 'uuid' THEN
        RETURN NEXT btrim(given)::uuid::text;
    ELSE
        FOREACH pattern IN ARRAY patterns LOOP
            -- As a constant, the start of the pattern can use the index.
            RETURN QUERY EXECUTE format(
                'SELECT key_text FROM keys WHERE key_list = $1 AND key_text ~ %1$L '
                'UNION SELECT row_key FROM excluded_rows WHERE run_id = $2 AND row_key ~ %1$L',
                '^' || pattern || '$')
            USING run.key_list, run.run_id;
        END LOOP;
    END IF;
EXCEPTION WHEN data_exception THEN
    RETURN;  -- It is no key of this kind.
END
$$;
