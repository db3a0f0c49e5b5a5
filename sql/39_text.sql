-- Figures as people write them. Dates and times are stored as numbers, which no chart should show.

-- Described columns have no stored kind, but the form of a profile's `typical` tells it.
CREATE OR REPLACE FUNCTION dbcluster_private.kind_of(typical text, category text)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN category IS NOT NULL OR typical LIKE '%\%' OR typical IN ('true', 'false') THEN 'share'
    WHEN typical = '' THEN NULL
    WHEN typical LIKE '%-__-__' THEN 'date'
    WHEN typical LIKE '%:__+00' THEN 'timestamptz'
    WHEN typical LIKE '%:__' THEN 'timestamp'
    WHEN typical LIKE '% %' THEN 'interval'
    ELSE 'number'
END;

-- Four significant digits, and no comma below 10,000, so that a year reads as one.
CREATE OR REPLACE FUNCTION dbcluster_private.figure_text(figure float8, kind text)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 10 SET search_path FROM CURRENT AS $$
DECLARE
    size constant float8 := abs(figure);
    seconds constant float8 := CASE kind WHEN 'date' THEN figure * 86400 ELSE figure END;
BEGIN
    IF kind IN ('share', 'boolean') THEN
        RETURN trim_scale(round(100 * figure::numeric, 1)) || '%';
    ELSIF kind IN ('date', 'timestamp', 'timestamptz') AND seconds BETWEEN -62135596800 AND 253402300799 THEN  -- years 1 to 9999
        RETURN to_char(to_timestamp(seconds) AT TIME ZONE 'UTC',
            CASE kind WHEN 'date' THEN 'YYYY-MM-DD' WHEN 'timestamp' THEN 'YYYY-MM-DD HH24:MI' ELSE 'YYYY-MM-DD HH24:MI "UTC"' END);
    ELSIF kind = 'interval' THEN
        RETURN (
            SELECT figure_text(figure / length, 'number') || ' ' || unit || CASE WHEN size = length THEN '' ELSE 's' END
            FROM (VALUES ('day', 86400), ('hour', 3600), ('minute', 60), ('second', 1)) AS _ (unit, length)
            WHERE size >= length OR length = 1 ORDER BY length DESC LIMIT 1);
    ELSIF size = 0 THEN
        RETURN '0';
    ELSIF size NOT BETWEEN 1e-6 AND 1e14 THEN
        RETURN ltrim(to_char(figure, '9.999EEEE'));
    ELSIF size >= 10000 THEN
        RETURN to_char(figure, 'FM999,999,999,999,999');
    END IF;
    RETURN trim_scale(round(figure::numeric, 3 - floor(log(size))::integer));
END
$$;
