-- Gives each of the source's columns its role in a job. With no `features`, the catalog rules out
-- what it can, and the worker chooses among the remaining "candidates" by their values.

-- Spells the columns that the job names as the source does.
CREATE OR REPLACE FUNCTION dbcluster_private.with_found_columns(job dbcluster.jobs, source regclass)
RETURNS dbcluster.jobs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    option text;
    weights jsonb;
BEGIN
    IF cardinality(job.features) > 1600 THEN
        RAISE '% features are over the limit of 1600', cardinality(job.features)
            USING ERRCODE = 'DC001', HINT = 'Put the values in one array or vector column.';
    END IF;
    IF job.key IS NOT NULL THEN
        job.key := key_name(find_columns(source, key_parts(source, job.key)));
    END IF;
    IF job.truth IS NOT NULL THEN
        job.truth := find_column(source, job.truth);
    END IF;
    IF job.labels IS NOT NULL THEN
        job.labels := find_column(source, job.labels);
    END IF;
    FOREACH option IN ARRAY ARRAY['group_by', 'row_weight'] LOOP
        CONTINUE WHEN NOT job.options ? option;
        job.options[option] := to_jsonb(find_column(source, job.options ->> option));
    END LOOP;
    IF job.features IS NOT NULL THEN
        job.features := with_coordinates(source, find_columns(source, job.features));
    END IF;

    FOREACH option IN ARRAY ARRAY['describe', 'exclude', 'log'] LOOP
        CONTINUE WHEN jsonb_typeof(job.options -> option) IS DISTINCT FROM 'array';
        job.options[option] := to_jsonb(with_coordinates(source, ARRAY(
            -- A column may be excluded for the very reason that it can't be read.
            SELECT coalesce(CASE option WHEN 'exclude' THEN match_column(source, name) END, find_column(source, name))
            FROM unnest(names_in(job.options -> option)) AS name)));
    END LOOP;
    weights := (SELECT jsonb_object_agg(find_column(source, key), value) FROM jsonb_each(job.options -> 'weights'));
    IF (SELECT count(*) FROM jsonb_each(weights)) < (SELECT count(*) FROM jsonb_each(job.options -> 'weights')) THEN
        RAISE 'option "weights" names a column twice' USING ERRCODE = 'DC001', HINT = 'Name it once.';
    ELSIF weights IS NOT NULL THEN
        job.options['weights'] := weights;
    END IF;
    RETURN job;
END
$$;

-- The features of a distance that needs just so many; NULL for the other distances.
CREATE OR REPLACE FUNCTION dbcluster_private.features_for_distance(job dbcluster.jobs, source regclass)
RETURNS text[] LANGUAGE sql STABLE SET search_path FROM CURRENT
RETURN CASE job.options ->> 'distance'
    WHEN 'precomputed' THEN ARRAY(SELECT name FROM source_columns(source))
    WHEN 'haversine' THEN (
        SELECT CASE WHEN count(axis) = 2 THEN array_agg(name ORDER BY axis) FILTER (WHERE axis IS NOT NULL)
                    ELSE coalesce(array_agg(name ORDER BY number), '{}') END
        FROM source_columns(source), globe_axis(name) AS axis
        WHERE kind = 'number' AND has_column_privilege(source, number, 'SELECT')
          AND (key_kind IS NOT NULL OR NOT has_plain_coordinates(source))
          AND array_position(
              key_parts(source, job.key) || ARRAY[job.options ->> 'group_by', job.options ->> 'row_weight', job.truth, job.labels]
              || names_in(job.options -> 'describe') || names_in(job.options -> 'exclude'), name) IS NULL)
END;

-- The text columns that name a place, in a source with coordinates: "city" or "store_name". A bare
-- "name" may be a person's, so it counts only in a table such as "towns", or beside a population.
CREATE OR REPLACE FUNCTION dbcluster_private.place_name_columns(source regclass)
RETURNS text[] LANGUAGE sql STABLE SET search_path FROM CURRENT
RETURN (
    WITH columns AS (SELECT name, kind FROM source_columns(source))
    SELECT array_agg(name) FROM columns, pg_class
    WHERE oid = source AND kind = 'category'
      AND (SELECT count(DISTINCT globe_axis(name)) = 2 FROM columns WHERE kind = 'number')
      AND (relname || ' ' || name ~* (
              '(^|[^a-z])((town|village|place|site|station|airport|store|shop)s?|branch(es)?|(cit|municipalit)(y|ies))'
              || '([^a-z]?name)?$')
          OR lower(name) = 'name' AND EXISTS (
              SELECT FROM columns WHERE name ~* '(^|[^a-z])(pop|population|inhabitants|residents)($|[^a-z])')));

-- Each column as {name, role, reason}, in the source's order. Some also have "names_places".
CREATE OR REPLACE FUNCTION dbcluster_private.column_roles(job dbcluster.jobs, source regclass, key_reason text)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    keys constant text[] := key_parts(source, job.key);
    described constant text[] := names_in(job.options -> 'describe');
    excluded constant text[] := names_in(job.options -> 'exclude');
    treated constant text[] := names_in(job.options -> 'log') || ARRAY(SELECT jsonb_object_keys(job.options -> 'weights'));
    foreign_keys constant smallint[] := ARRAY(
        SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = source AND contype = 'f');
    points constant oid[] := point_types();
    place_names constant text[] := place_name_columns(source);
    -- Serial and identity columns own their sequence.
    counters constant integer[] := ARRAY(
        SELECT refobjsubid FROM pg_depend JOIN pg_class ON oid = objid AND relkind = 'S'
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = source);
BEGIN
    RETURN (
        SELECT jsonb_agg(jsonb_build_object('name', name, 'role', decided[1], 'reason', decided[2])
            || CASE WHEN name = ANY (place_names) THEN '{"names_places": true}'::jsonb ELSE '{}' END ORDER BY number)
        FROM source_columns(source), LATERAL (SELECT CASE
            WHEN name = job.options ->> 'group_by' THEN ARRAY['group', 'the option "group_by" names it']
            WHEN stored_column(source, name) = job.options ->> 'group_by' THEN ARRAY['ignored', 'the rows are grouped by its point']
            WHEN name = ANY (keys) THEN ARRAY['key', key_reason]
            WHEN name = ANY (job.features) THEN ARRAY['feature']
            WHEN name = job.options ->> 'row_weight' THEN ARRAY['weight']
            WHEN name = ANY (described) THEN ARRAY['described']
            WHEN name = job.truth THEN ARRAY['truth']
            WHEN name = job.labels THEN ARRAY['labels']
            WHEN name = ANY (excluded) THEN ARRAY['ignored', 'the option "exclude" names it']
            WHEN job.features IS NOT NULL THEN ARRAY['ignored', 'it is not among the features']
            WHEN NOT has_column_privilege(source, number, 'SELECT') THEN ARRAY['ignored', 'you may not read it']
            WHEN kind IS NULL THEN ARRAY['ignored', format('its type, %s, cannot be clustered', type_id::regtype)]
            WHEN type_id = ANY (points)
                AND (SELECT NOT has_schema_privilege(typnamespace, 'USAGE') FROM pg_type WHERE oid = type_id)
                THEN ARRAY['ignored', 'you may not use the schema that PostGIS is in']
            WHEN name = ANY (treated) THEN ARRAY['candidate']
            WHEN type_id = ANY (points) AND has_plain_coordinates(source)
                THEN ARRAY['ignored', 'the source has a latitude and a longitude as numbers too']
            WHEN number = ANY (foreign_keys) THEN ARRAY['ignored', 'it is a foreign key, so it holds ids']
            WHEN number = ANY (counters) THEN ARRAY['ignored', 'a sequence fills it, so it holds ids']
            ELSE ARRAY['candidate']
        END) AS _ (decided)
        -- A point's coordinates are listed in its place.
        WHERE kind IS NOT NULL OR type_id <> ALL (points) OR decided[1] <> 'ignored');
END
$$;

-- Ignores the candidates that a glance at their values shows not to be worth reading.
CREATE OR REPLACE FUNCTION dbcluster_private.with_probed_candidates(columns jsonb, source regclass, user_path text)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    names text[];
    tests text[];
    reasons text[];
BEGIN
    WITH candidates AS (
        SELECT * FROM jsonb_to_recordset(columns) AS _ (name text, role text, names_places boolean)
        JOIN source_columns(source) USING (name)
        WHERE role = 'candidate'
    )
    SELECT array_agg(name ORDER BY rank), array_agg(format(test, name) ORDER BY rank), array_agg(reason ORDER BY rank)
    INTO names, tests, reasons
    FROM candidates JOIN (VALUES
        (1, 'array', 'pg_catalog.count(DISTINCT nullif(pg_catalog.cardinality(%I), 0)) > 1',
            'its arrays differ in length'),
        (2, 'category', $t$pg_catalog.bool_and(pg_catalog.left(%I::text, 60) COLLATE "C" ~ '^[[{] *-?\d[-+.\deE]*,')$t$,
            'it holds vectors as text. Cast it in a view, to vector or float8[]'),
        -- Text is read for its categories, for the names of places, or for the words of an embedding's topics.
        (3, 'category', 'pg_catalog.count(DISTINCT pg_catalog.left(%I::text, 100) COLLATE "C") > 1000',
            'it has too many values to be categories, like names or free text')
    ) AS signs (rank, kind, test, reason) USING (kind)
    WHERE rank < 3 OR names_places IS NULL AND NOT EXISTS (SELECT FROM candidates WHERE kind_family(kind) = 'vector');
    IF tests IS NULL THEN
        RETURN columns;
    END IF;

    RETURN (
        SELECT jsonb_agg(entry || coalesce(ignored, '{}') ORDER BY position)
        FROM jsonb_array_elements(columns) WITH ORDINALITY AS _ (entry, position)
        LEFT JOIN (
            SELECT name, (array_agg(jsonb_build_object('role', 'ignored', 'reason', reason) ORDER BY rank))[1] AS ignored
            FROM unnest(names, reasons, probe(source, tests, 3000, user_path))
                WITH ORDINALITY AS _ (name, reason, is_seen, rank)
            WHERE is_seen GROUP BY name
        ) AS seen ON name = entry ->> 'name');
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.with_chosen_columns(job dbcluster.jobs, source regclass, user_path text)
RETURNS dbcluster.jobs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    key_reason text := CASE WHEN job.asked ? 'key' THEN 'you named it' ELSE 'it is the model''s key' END;
BEGIN
    job := with_found_columns(job, source);
    IF job.key IS NULL AND job.options ->> 'distance' IS DISTINCT FROM 'precomputed' THEN
        SELECT * INTO job.key, key_reason FROM find_key(job, source, user_path);
        IF key_reason = 'it numbers the rows' THEN
            job.asked['key_counts_rows'] := 'true';
        END IF;
    END IF;
    job.features := coalesce(job.features, features_for_distance(job, source));
    job.columns := with_probed_candidates(column_roles(job, source, key_reason), source, user_path);
    RETURN job;
END
$$;
