-- Finding a job's table and columns in the catalog.

CREATE OR REPLACE FUNCTION dbcluster_private.qualified_name(source regclass)
RETURNS text LANGUAGE sql STABLE
RETURN (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = source);

-- Runs under the caller's search_path, which is what gives the name its meaning.
CREATE OR REPLACE FUNCTION dbcluster_private.find_source(source_name text)
RETURNS regclass LANGUAGE plpgsql STABLE AS $$
DECLARE
    source pg_catalog.regclass;
BEGIN
    BEGIN
        source := pg_catalog.to_regclass(source_name);
    EXCEPTION WHEN invalid_name OR syntax_error OR feature_not_supported THEN
        source := NULL;
    END;
    PERFORM dbcluster_private.check_source(source, source_name);
    RETURN source;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.check_source(source regclass, source_name text)
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    lookalike text;
BEGIN
    IF source_name IS NULL THEN
        RAISE 'a job needs a source' USING ERRCODE = 'DC001', HINT = 'Name a table or view.';
    ELSIF source IS NULL THEN
        SELECT qualified_name(oid) INTO lookalike
        FROM pg_class
        WHERE lower(source_name) IN (lower(relname), lower(relnamespace::regnamespace || '.' || relname))
          AND relkind IN ('r', 'p', 'v', 'm', 'f')
          AND has_any_column_privilege(oid, 'SELECT');
        RAISE 'source "%" does not exist', source_name USING ERRCODE = 'undefined_table',
            HINT = coalesce('Did you mean ' || quote_literal(lookalike) || '?',
                'Name a table or view as in SQL, with its schema if that is not on your '
                'search_path. To cluster a query, make it a view or a temporary table.');
    ELSIF (SELECT relkind NOT IN ('r', 'p', 'v', 'm', 'f') FROM pg_class WHERE oid = source) THEN
        RAISE 'source "%" is not a table or view', source_name
            USING ERRCODE = 'wrong_object_type', HINT = 'Name a table or view.';
    ELSIF NOT has_any_column_privilege(source, 'SELECT') THEN
        RAISE 'permission denied for source "%"', source_name
            USING ERRCODE = 'insufficient_privilege', HINT = 'Ask its owner to grant you SELECT.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.base_type(type_id oid)
RETURNS oid LANGUAGE sql STABLE
RETURN (
    WITH RECURSIVE domains (id, depth) AS (
        VALUES (type_id, 0)
        UNION ALL
        SELECT typbasetype, depth + 1 FROM domains JOIN pg_type ON oid = id WHERE typtype = 'd'
    )
    SELECT id FROM domains ORDER BY depth DESC LIMIT 1
);

-- PostgreSQL's point, PostGIS's geometry and geography if it is installed, and domains over them.
CREATE OR REPLACE FUNCTION dbcluster_private.point_types()
RETURNS oid[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE types (id) AS (
            SELECT 'point'::regtype::oid
            UNION
            SELECT t.oid FROM pg_extension JOIN pg_type t ON typnamespace = extnamespace
            WHERE extname = 'postgis' AND typname IN ('geometry', 'geography')
            UNION
            SELECT oid FROM types JOIN pg_type ON typbasetype = id
        )
        TABLE types);
END
$$;

-- The column in the catalog that `name` is read from: itself, or the point that it is a coordinate of.
CREATE OR REPLACE FUNCTION dbcluster_private.stored_column(source regclass, name text)
RETURNS text LANGUAGE sql STABLE
RETURN CASE
    WHEN name !~ '\.(latitude|longitude)$' OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = source AND attname = name)
        THEN name
    ELSE regexp_replace(name, '\.[a-z]+$', '')
END;

-- Each column, with how it would be read as a feature (NULL: it can't be) and as a key.
-- A point is followed by its two coordinates, which have its number and type, and can be no key.
CREATE OR REPLACE FUNCTION dbcluster_private.source_columns(source regclass)
RETURNS TABLE (number smallint, name text, type_id oid, kind text, key_kind text)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    integers constant oid[] := '{int2, int4, int8}'::regtype[];
    numbers constant oid[] := integers || '{float4, float8, numeric}'::regtype[]::oid[];
    points constant oid[] := point_types();
BEGIN
    RETURN QUERY
    SELECT
        attnum, attname::text COLLATE "default" || suffix, t.oid,
        CASE
            WHEN t.oid = ANY (numbers) OR suffix <> '' THEN 'number'
            WHEN t.oid = 'bool'::regtype THEN 'boolean'
            WHEN t.oid = ANY ('{money, date, timestamp, timestamptz, interval}'::regtype[])
                THEN t.typname::text COLLATE "default"
            WHEN t.typcategory IN ('S', 'E') THEN 'category'
            WHEN t.typcategory = 'A' AND base_type(t.typelem) = ANY (numbers) THEN 'array'
            WHEN t.typtype = 'b' AND t.typname IN ('vector', 'halfvec') THEN t.typname::text
        END,
        CASE
            WHEN suffix <> '' THEN NULL
            WHEN t.oid = ANY (integers) THEN 'int'
            WHEN format_type(t.oid, atttypmod) ~ '^numeric\((\d|1[0-8]),0\)$' THEN 'int'
            WHEN t.oid = ANY (numbers) THEN 'decimal'
            WHEN t.oid = 'uuid'::regtype THEN 'uuid'
            ELSE 'text'
        END
    FROM pg_attribute
    JOIN pg_type declared ON declared.oid = atttypid
    JOIN pg_type t ON t.oid = CASE declared.typtype WHEN 'd' THEN base_type(atttypid) ELSE atttypid END
    JOIN (VALUES (''), ('.latitude'), ('.longitude')) AS _ (suffix) ON suffix = '' OR t.oid = ANY (points)
    WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum, suffix;
END
$$;

-- The column's exact name. Other letter case or SQL's quotes are fine while they name just one.
CREATE OR REPLACE FUNCTION dbcluster_private.match_column(source regclass, wanted text)
RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT CASE WHEN bool_or(exact) THEN min(name) FILTER (WHERE exact)
                WHEN count(*) = 1 THEN min(name) END
    FROM (
        SELECT attname::text COLLATE "default" FROM pg_attribute WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT name FROM dbcluster_private.source_columns(source) WHERE wanted ~* '\.(latitude|longitude)$' AND key_kind IS NULL
    ) AS columns (name),
        LATERAL (SELECT wanted IN (name, '"' || replace(name, '"', '""') || '"')) AS _ (exact)
    WHERE exact OR lower(name) = lower(wanted)
);

CREATE OR REPLACE FUNCTION dbcluster_private.find_column(source regclass, wanted text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    found_name constant text := match_column(source, wanted);
BEGIN
    IF found_name IS NULL THEN
        RAISE 'column "%" does not exist in %', coalesce(wanted, 'NULL'), qualified_name(source)
            USING ERRCODE = 'undefined_column', HINT = format('Its columns are: %s.',
                (SELECT left(string_agg(name, ', '), 1000) FROM source_columns(source)));
    ELSIF NOT has_column_privilege(source, stored_column(source, found_name), 'SELECT') THEN
        RAISE 'permission denied for column "%" of %', found_name, qualified_name(source)
            USING ERRCODE = 'insufficient_privilege',
            HINT = 'Leave it out, or ask the table''s owner to grant you SELECT on it.';
    END IF;
    RETURN found_name;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.find_columns(source regclass, wanted text[])
RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT dbcluster_private.find_column(source, name) FROM unnest(wanted) AS name);

-- The strings in a JSON array; none for any other value.
CREATE OR REPLACE FUNCTION dbcluster_private.names_in(list jsonb)
RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT jsonb_array_elements_text(CASE jsonb_typeof(list) WHEN 'array' THEN list END));

-- 1 for a name such as lat, 2 for one such as longitude, and else NULL.
CREATE OR REPLACE FUNCTION dbcluster_private.globe_axis(name text)
RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN name LIKE '%.longitude' THEN 2  -- of a point, which may be called lat_lon
    WHEN name ~* '(^|[^a-z])(lat|latitude)($|[^a-z])' THEN 1
    WHEN name ~* '(^|[^a-z])(lon|long|lng|longitude)($|[^a-z])' THEN 2
END;

-- Works out boolean aggregates over the source's first rows. It runs as the submitter, and under
-- their search_path, on which their views may depend. The SET clause puts ours back afterwards.
CREATE OR REPLACE FUNCTION dbcluster_private.probe(source regclass, tests text[], n_rows integer, user_path text)
RETURNS boolean[] LANGUAGE plpgsql
SET search_path FROM CURRENT SET work_mem = '128MB' SET jit = off SET extra_float_digits = 1 AS $$
DECLARE
    query constant text := format('SELECT ARRAY[%s] FROM (SELECT %s FROM %s LIMIT %s) AS first_rows',
        array_to_string(tests, ', '),
        (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
         WHERE attrelid = source AND attnum > 0 AND NOT attisdropped AND has_column_privilege(source, attnum, 'SELECT')),
        qualified_name(source), n_rows);
    passed boolean[];
BEGIN
    PERFORM set_config('search_path', user_path, true);
    EXECUTE query INTO passed;
    RETURN passed;
END
$$;
