-- Scoring one row inside a query. It must agree with the worker's preparation and distances.

-- A feature's value as numbers, in the units that the worker reads; NULL where it is missing.
CREATE OR REPLACE FUNCTION dbcluster_private.feature_values(feature dbcluster_private.features, given jsonb)
RETURNS float8[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    value constant text := given #>> '{}';
BEGIN
    IF value IS NULL THEN
        RETURN array_fill(NULL::float8, ARRAY[cardinality(feature.fill)]);
    END IF;
    RETURN CASE
        WHEN feature.kind = 'category' THEN ARRAY[coalesce(
            array_position(feature.categories, value),
            array_position(feature.categories, rtrim(value)),  -- char(n) is padded in JSON
            0) - 1]
        WHEN feature.kind = 'vector' THEN ARRAY(SELECT unnest(translate(value, '[]', '{}')::float8[]))
        WHEN jsonb_typeof(given) = 'boolean' THEN ARRAY[value::boolean::int]
        WHEN feature.kind = 'money' AND jsonb_typeof(given) = 'string' THEN ARRAY[value::money::numeric::float8]
        WHEN feature.kind = 'date' THEN ARRAY[date_part('epoch', value::date) / 86400]
        WHEN feature.kind = 'timestamp' THEN ARRAY[date_part('epoch', value::timestamp)]
        WHEN feature.kind = 'timestamptz' THEN ARRAY[date_part('epoch', value::timestamptz)]
        WHEN feature.kind = 'interval' THEN ARRAY[date_part('epoch', value::interval)]
        ELSE ARRAY[value::float8]
    END;
END
$$;

-- The row as a prepared point, or NULL if scoring would exclude it.
CREATE OR REPLACE FUNCTION dbcluster_private.prepared_point(
    features dbcluster_private.features[], options jsonb, data jsonb
) RETURNS float8[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    distance constant text := options ->> 'distance';
    feature features;
    given jsonb;
    vals float8[];
    x float8;
    point float8[] := '{}';
BEGIN
    FOREACH feature IN ARRAY features LOOP
        given := coalesce(data -> feature.name,
            (SELECT value FROM jsonb_each(data) WHERE lower(key) = lower(feature.name) LIMIT 1));
        IF given IS NULL THEN
            RAISE 'the row has no "%", which the model needs', feature.name USING ERRCODE = 'DC001',
                HINT = 'Pass every feature, as to_jsonb(row) does. Give null for a missing value.';
        END IF;
        vals := feature_values(feature, given);
        IF cardinality(vals) <> cardinality(feature.fill) THEN
            RAISE 'feature "%" has % values, but the model was fitted on %',
                feature.name, cardinality(vals), cardinality(feature.fill)
                USING ERRCODE = 'DC001', HINT = 'Pass a vector of the same length.';
        END IF;

        FOR i IN 1 .. cardinality(vals) LOOP
            x := vals[i];
            IF x IS NULL OR abs(x) >= 'Infinity' THEN
                CASE options ->> 'missing'
                    WHEN 'skip' THEN RETURN NULL;
                    WHEN 'impute' THEN x := feature.fill[i];
                    WHEN 'error' THEN RAISE 'feature "%" is missing', feature.name USING ERRCODE = 'DC001',
                        HINT = 'Fill it in, or refit with the option "missing" set to "skip" or "impute".';
                    ELSE x := NULL;
                END CASE;
            END IF;
            IF feature.kind = 'category' AND distance <> 'gower' THEN
                FOR category IN 0 .. cardinality(feature.categories) - 1 LOOP
                    point := point || (x = category)::int * feature.weight;
                END LOOP;
            ELSE
                x := CASE WHEN feature.log THEN sign(x) * ln(1 + abs(x)) ELSE x END;
                x := (x - feature.center[i]) / feature.spread[i];
                point := point || x * CASE distance WHEN 'gower' THEN 1 ELSE feature.weight END;
            END IF;
        END LOOP;
    END LOOP;

    IF distance = 'haversine' THEN
        IF abs(point[1]) > 90 OR abs(point[2]) > 360 THEN
            RAISE 'latitude %, longitude % is not on the globe', point[1], point[2]
                USING ERRCODE = 'DC001', HINT = 'Give degrees, and check that the two are not swapped.';
        END IF;
        RETURN ARRAY[cosd(point[1]) * cosd(point[2]), cosd(point[1]) * sind(point[2]), sind(point[1])];
    ELSIF distance = 'cosine' THEN
        x := (SELECT sqrt(sum(v * v)) FROM unnest(point) AS v);
        RETURN CASE WHEN x > 0 THEN ARRAY(SELECT v / x FROM unnest(point) AS v) END;
    END IF;
    RETURN CASE WHEN array_remove(point, NULL) <> '{}' THEN point END;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.point_distance(
    a float8[], b float8[], distance text, features dbcluster_private.features[]
) RETURNS float8 LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    total float8 := 0;
BEGIN
    IF distance = 'gower' THEN
        RETURN (
            SELECT coalesce(sum(weight * CASE kind WHEN 'category' THEN (x <> y)::int ELSE abs(x - y) END)
                / nullif(sum(weight), 0), 1)
            FROM ROWS FROM (
                unnest(a), unnest(b),
                unnest(ARRAY(SELECT f.weight FROM unnest(features) AS f, unnest(f.fill))),
                unnest(ARRAY(SELECT f.kind FROM unnest(features) AS f, unnest(f.fill)))
            ) AS _ (x, y, weight, kind)
            WHERE x + y <> 'NaN');
    ELSIF distance = 'manhattan' THEN
        FOR i IN 1 .. cardinality(a) LOOP
            total := total + abs(a[i] - b[i]);
        END LOOP;
        RETURN total;
    END IF;
    FOR i IN 1 .. cardinality(a) LOOP
        total := total + (a[i] - b[i]) * (a[i] - b[i]);
    END LOOP;
    RETURN CASE distance
        WHEN 'cosine' THEN total / 2
        WHEN 'haversine' THEN 2 * 6371008.8 * asin(least(1, sqrt(total) / 2))
        ELSE sqrt(total)
    END;
END
$$;

-- All NULL for a row that scoring would exclude.
CREATE OR REPLACE FUNCTION dbcluster.predict(
    model text, data jsonb,
    OUT segment_id integer, OUT segment_name text, OUT distance float8, OUT is_outlier boolean
) LANGUAGE plpgsql STABLE STRICT
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    run constant bigint := published_run(model);
    fit record;
    metric text;
    prepared float8[];
BEGIN
    SELECT r.algorithm, r.options,
        ARRAY(SELECT f FROM features f WHERE f.run_id = run ORDER BY f.position) AS features
    INTO fit FROM runs r WHERE r.run_id = run;
    metric := fit.options ->> 'distance';
    IF fit.algorithm NOT IN ('kmeans', 'kmedoids', 'som') OR metric = 'precomputed' THEN
        RAISE 'model "%" (%, % distance) has no centres to predict from', model, fit.algorithm, metric
            USING ERRCODE = 'DC001', HINT = 'Use dbcluster.score(), or fit kmeans, kmedoids or som on features.';
    ELSIF jsonb_typeof(data) <> 'object' THEN
        RAISE 'the row must be a JSON object' USING ERRCODE = 'DC001', HINT = 'Pass to_jsonb(row).';
    END IF;
    prepared := prepared_point(fit.features, fit.options, data);
    IF prepared IS NULL THEN
        RETURN;
    END IF;

    SELECT c.segment_id, s.segment_name, gap, gap > c.reach
    INTO segment_id, segment_name, distance, is_outlier
    FROM clusters c
    JOIN segments s ON s.model = predict.model AND s.segment_id = c.segment_id,
        point_distance(prepared, c.scaled_centre, metric, fit.features) AS gap
    WHERE c.run_id = run AND c.cluster = (
        SELECT a.cluster FROM anchors a WHERE a.run_id = run
        ORDER BY point_distance(prepared, a.point, metric, fit.features), a.position DESC LIMIT 1);
END
$$;
