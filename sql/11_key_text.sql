-- A key of several columns is the text of their row, and PostgreSQL writes some types as the session
-- says: a timestamptz in its time zone, for one. A run's `key_spelling` has the settings that its keys
-- were written under. It is NULL where they depend on none.

-- This session's spelling of a key.
CREATE OR REPLACE FUNCTION dbcluster_private.key_spelling(source regclass, key text)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    parts constant text[] := key_parts(source, key);
BEGIN
    RETURN (
        SELECT jsonb_object_agg(setting, regexp_replace(current_setting(setting), '^ISO, .*', 'ISO'))
        FROM source_columns(source) JOIN pg_type ON oid = type_id, unnest(CASE
            WHEN kind IN ('date', 'timestamp', 'timestamptz') AND cardinality(parts) = 1 THEN NULL  -- see text_expression()
            WHEN kind IN ('date', 'timestamp') THEN '{DateStyle}'::text[]
            WHEN kind = 'timestamptz' THEN '{DateStyle, TimeZone}'
            WHEN kind = 'interval' THEN '{IntervalStyle}'
            WHEN kind = 'money' THEN '{lc_monetary}'
            WHEN type_id = 'bytea'::regtype THEN '{bytea_output}'
            WHEN typcategory IN ('A', 'C', 'R') THEN '{DateStyle, TimeZone, IntervalStyle}'  -- arrays, rows and ranges
        END) AS setting
        WHERE name = ANY (parts));
END
$$;

-- The text of a key under a run's `key_spelling`, in any session.
CREATE OR REPLACE FUNCTION dbcluster.key_text(key anyelement, key_spelling text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET extra_float_digits = 1
SET TimeZone = 'UTC' SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET lc_monetary = 'C' SET bytea_output = 'hex' AS $$
DECLARE
    settings constant jsonb := key_spelling;
    name text;
BEGIN
    -- The SET clauses bring the caller's own back.
    FOREACH name IN ARRAY '{TimeZone, DateStyle, IntervalStyle, lc_monetary, bytea_output}'::text[] LOOP
        CONTINUE WHEN settings -> name IS NULL;
        name := set_config(name, settings ->> name, true);
    END LOOP;
    RETURN key::text;
END
$$;

-- Settings may differ in name only, as UTC and Etc/UTC do.
CREATE OR REPLACE FUNCTION dbcluster_private.spell_alike(a jsonb, b jsonb)
RETURNS boolean LANGUAGE sql STABLE STRICT SET search_path FROM CURRENT AS $$
    SELECT a = b OR (
        SELECT bool_and(dbcluster.key_text(example, a::text) = dbcluster.key_text(example, b::text))
        FROM (
            SELECT to_timestamp(day * 86400.0), interval '1 day 1 hour', 1::money, bytea '\x01'
            FROM generate_series(0, 25000, 50) AS day
        ) AS example)
$$;
