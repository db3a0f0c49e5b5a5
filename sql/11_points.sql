-- A point column is read as two number columns, "name.latitude" and "name.longitude", which
-- source_columns() lists after it. PostGIS is named only in the text of a query, so it need not exist.

-- Replaces each point column among the names by its two coordinates.
CREATE OR REPLACE FUNCTION dbcluster_private.with_coordinates(source regclass, names text[])
RETURNS text[] LANGUAGE sql STABLE STRICT SET search_path FROM CURRENT
RETURN ARRAY(
    SELECT name || coalesce(suffix, '')
    FROM unnest(names) WITH ORDINALITY AS _ (name, position)
    LEFT JOIN (
        SELECT attname::text COLLATE "default", suffix
        FROM pg_attribute, unnest('{.latitude, .longitude}'::text[]) AS suffix
        WHERE attrelid = source AND atttypid = ANY (point_types())
    ) AS points (name, suffix) USING (name)
    ORDER BY position, suffix);

-- The SQL for one coordinate of `point`, in degrees. `declared` is its type as format_type() gives
-- it, and spares the steps that are not needed, since rules show this expression.
CREATE OR REPLACE FUNCTION dbcluster_private.coordinate_expression(point text, declared text, name text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    is_latitude constant boolean := name LIKE '%.latitude';
    postgis constant text := (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'postgis');
BEGIN
    IF declared = 'point' THEN
        RETURN format('%s[%s]', point, is_latitude::integer);
    ELSIF declared !~ 'geometry(\(.*)?$' THEN
        point := format('%s::%s.geometry', point, postgis);
    END IF;
    IF declared !~ '\(Point' THEN
        point := format('%s.ST_Centroid(%s)', postgis, point);
    END IF;
    IF declared !~ ',\d+\)$' THEN  -- Each value may have an SRID of its own, or none.
        point := format('CASE %1$s.ST_SRID(%2$s) WHEN 0 THEN %2$s ELSE %1$s.ST_Transform(%2$s, 4326) END', postgis, point);
    ELSIF declared !~ ',4326\)$' THEN
        point := format('%s.ST_Transform(%s, 4326)', postgis, point);
    END IF;
    RETURN format('%s.ST_%s(%s)', postgis, CASE WHEN is_latitude THEN 'Y' ELSE 'X' END, point);
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.read_coordinate(source regclass, name text)
RETURNS text LANGUAGE sql STABLE SET search_path FROM CURRENT
RETURN (
    SELECT coordinate_expression(quote_ident(attname), format_type(base_type(atttypid), atttypmod), name)
    FROM pg_attribute WHERE attrelid = source AND attname = stored_column(source, name));

-- For predict(): the coordinate `name` of the point in a row, or NULL if the row has no such point.
-- JSON has a point as "(x,y)", a geometry as GeoJSON, and a geography in hexadecimal.
CREATE OR REPLACE FUNCTION dbcluster_private.given_coordinate(data jsonb, name text)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET extra_float_digits = 1 AS $$
DECLARE
    point_name constant text := substring(name FROM '^(.*)\.(?:latitude|longitude)$');
    given text;
    degrees float8;
BEGIN
    SELECT value INTO given FROM jsonb_each_text(data)
    WHERE lower(key) = lower(point_name) ORDER BY key = point_name DESC;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF given ~ '^\s*[-(\d][^,]*,[^,]*$' OR NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'postgis') THEN
        degrees := (given::point)[(name LIKE '%.latitude')::integer];
    ELSIF given IS NOT NULL THEN
        EXECUTE 'SELECT ' || coordinate_expression('$1', 'text', name) INTO degrees USING given;
    END IF;
    RETURN coalesce(to_jsonb(degrees), 'null');
EXCEPTION WHEN data_exception OR internal_error THEN  -- The latter is PostGIS's code for bad input.
    RAISE 'feature "%" cannot be %', point_name, left(given, 100) USING ERRCODE = 'DC001',
        HINT = 'The model reads it as a point. Pass it as to_jsonb(row) does.';
END
$$;

-- Whether the source has a latitude and a longitude as numbers, which a point would only repeat.
CREATE OR REPLACE FUNCTION dbcluster_private.has_plain_coordinates(source regclass)
RETURNS boolean LANGUAGE sql STABLE SET search_path FROM CURRENT
RETURN (
    SELECT count(DISTINCT globe_axis(name)) = 2 FROM source_columns(source)
    WHERE kind = 'number' AND key_kind IS NOT NULL AND has_column_privilege(source, number, 'SELECT'));
