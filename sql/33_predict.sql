-- Scoring one row inside a query. It follows the worker's arithmetic step by step, so that the two
-- break ties alike.

-- As in the worker, a time with no zone is in UTC.
CREATE OR REPLACE FUNCTION dbcluster_private.epoch_seconds(value text)
RETURNS float8 LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET timezone = 'UTC' AS $$
BEGIN
    RETURN date_part('epoch', value::timestamptz);
END
$$;

-- The functions from here to predict() run under its search_path, as a SET clause costs time.

-- A feature's value as numbers, in the units that the worker reads; NULL where it is missing.
CREATE OR REPLACE FUNCTION dbcluster_private.feature_values(feature dbcluster_private.features, given jsonb)
RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    value constant text := given #>> '{}';
    is_text constant boolean := jsonb_typeof(given) = 'string';
BEGIN
    RETURN CASE
        WHEN value IS NULL THEN array_fill(NULL::float8, ARRAY[cardinality(feature.fill)])
        WHEN feature.kind = 'category' THEN ARRAY[coalesce(
            array_position(feature.categories, value),
            array_position(feature.categories, rtrim(value)),  -- char(n) is padded in JSON
            0) - 1]
        -- pgvector's types come as text, and hold single precision.
        WHEN feature.kind = 'vector' AND is_text THEN translate(value, '[]', '{}')::float4[]::float8[]
        WHEN feature.kind = 'vector' THEN ('{' || translate(value, '[]', '') || '}')::float8[]
        WHEN feature.kind = 'date' THEN ARRAY[date_part('epoch', value::date) / 86400]
        WHEN feature.kind IN ('timestamp', 'timestamptz') THEN ARRAY[epoch_seconds(value)]
        WHEN feature.kind = 'interval' THEN ARRAY[date_part('epoch', value::interval)]
        WHEN jsonb_typeof(given) = 'boolean' THEN ARRAY[value::boolean::int]
        -- Money is text with a currency sign.
        WHEN is_text AND value ~ '\d' AND value ~ '[^-+.,\deE ]' THEN ARRAY[value::money::numeric::float8]
        ELSE ARRAY[value::float8]
    END;
EXCEPTION WHEN data_exception THEN
    RAISE 'feature "%" cannot be %', feature.name, left(given::text, 100) USING ERRCODE = 'DC001',
        HINT = format('The model reads it as a %s. Pass it as to_jsonb(row) does.', feature.kind);
END
$$;

-- The row as a prepared point, or NULL if scoring would exclude it.
CREATE OR REPLACE FUNCTION dbcluster_private.prepared_point(
    features dbcluster_private.features[], metric text, missing text, data jsonb
) RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    feature dbcluster_private.features;
    given jsonb;
    vals float8[];
    x float8;
    is_whole boolean;
    n_whole integer := 0;
    point float8[] := '{}';
BEGIN
    FOREACH feature IN ARRAY features LOOP
        given := data -> feature.name;
        IF given IS NULL THEN
            SELECT value INTO given FROM jsonb_each(data) WHERE lower(key) = lower(feature.name);
            IF NOT FOUND THEN
                RAISE 'the row has no "%", which the model needs', feature.name USING ERRCODE = 'DC001',
                    HINT = 'Pass every feature, as to_jsonb(row) does. Give null for a missing value.';
            END IF;
        END IF;
        vals := feature_values(feature, given);
        IF cardinality(vals) <> cardinality(feature.fill) THEN
            RAISE 'feature "%" has % values, but the model was fitted on %',
                feature.name, cardinality(vals), cardinality(feature.fill)
                USING ERRCODE = 'DC001', HINT = 'Pass a vector of the same length.';
        END IF;

        is_whole := true;
        FOR i IN 1 .. cardinality(vals) LOOP
            x := vals[i];
            IF x IS NULL OR abs(x) >= 'Infinity' THEN  -- NaN sorts above infinity
                IF missing = 'error' THEN
                    RAISE 'feature "%" is missing', feature.name USING ERRCODE = 'DC001',
                        HINT = 'Fill it in, or refit with the option "missing" set to "skip" or "impute".';
                END IF;
                x := nullif(feature.fill[i], 'NaN');
                is_whole := x IS NOT NULL;
            END IF;
            IF feature.kind = 'category' AND metric <> 'gower' THEN
                FOR category IN 0 .. cardinality(feature.categories) - 1 LOOP
                    point := point || (x = category)::int * feature.weight;
                END LOOP;
                CONTINUE;
            ELSIF feature.log THEN
                x := CASE
                    WHEN abs(x) >= 1 THEN sign(x) * ln(1 + abs(x))
                    WHEN 1 + abs(x) > 1 THEN ln(1 + abs(x)) * (x / (1 + abs(x) - 1))  -- keeps a small x's digits
                    ELSE x
                END;
                -- The worker's log may differ in its last bit, which cosine would take for a direction.
                IF abs(x - feature.center[i]) < 1e-15 * abs(x) THEN
                    x := feature.center[i];
                END IF;
            END IF;
            x := (x - feature.center[i]) / feature.spread[i] * CASE metric WHEN 'gower' THEN 1 ELSE feature.weight END;
            IF abs(x) > 1e140 THEN
                RAISE 'feature "%" is too large to measure distances with', feature.name
                    USING ERRCODE = 'DC001', HINT = 'Fix the value, or refit with it in the option "log".';
            END IF;
            point := point || x;
        END LOOP;
        n_whole := n_whole + is_whole::int;
    END LOOP;

    IF n_whole = 0 OR (n_whole < cardinality(features) AND missing = 'skip') THEN
        RETURN NULL;
    ELSIF metric = 'haversine' THEN
        IF abs(point[1]) > 90 OR abs(point[2]) > 360 THEN
            RAISE 'latitude %, longitude % is not on the globe', point[1], point[2]
                USING ERRCODE = 'DC001', HINT = 'Give degrees, and check that the two are not swapped.';
        END IF;
        x := cos(radians(point[1]));
        RETURN ARRAY[x * cos(radians(point[2])), x * sin(radians(point[2])), sin(radians(point[1]))];
    ELSIF metric = 'cosine' THEN
        x := (SELECT sqrt(sum(v * v)) FROM unnest(point) AS v WHERE abs(v) > 1e-150);
        RETURN CASE WHEN x > 0 THEN ARRAY(SELECT v / x FROM unnest(point) AS v) END;
    END IF;
    RETURN point;
END
$$;

-- Ranks points as their distance does. Gives up, with some larger value, once past `bound`.
-- The worker's search for a nearest row adds its squares in fours, and that for a centre one by one.
CREATE OR REPLACE FUNCTION dbcluster_private.point_gap(
    a float8[], b float8[], metric text, features dbcluster_private.features[], in_fours boolean, bound float8
) RETURNS float8 LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    n constant integer := cardinality(a);
    total float8 := 0;
BEGIN
    IF metric = 'gower' THEN
        DECLARE
            feature dbcluster_private.features;
            weight float8 := 0;
            first integer := 1;
        BEGIN
            FOREACH feature IN ARRAY features LOOP
                FOR i IN first .. first + cardinality(feature.fill) - 1 LOOP
                    CONTINUE WHEN a[i] IS NULL OR b[i] = 'NaN';
                    total := total + feature.weight
                        * CASE feature.kind WHEN 'category' THEN (a[i] <> b[i])::int ELSE abs(a[i] - b[i]) END;
                    weight := weight + feature.weight;
                END LOOP;
                first := first + cardinality(feature.fill);
            END LOOP;
            RETURN coalesce(total / nullif(weight, 0), 1);
        END;
    ELSIF metric = 'manhattan' THEN
        FOR i IN 1 .. n LOOP
            total := total + abs(a[i] - b[i]);
            EXIT WHEN total > bound;
        END LOOP;
        RETURN total;
    END IF;

    DECLARE
        p float8;
        q float8;
        r float8;
        s float8;
    BEGIN
        -- Adding 1e-130 and taking it away zeroes a gap whose square would raise an underflow.
        FOR i IN 1 .. n BY 4 LOOP
            p := a[i] - b[i] + 1e-130 - 1e-130;
            q := coalesce(a[i + 1] - b[i + 1], 0) + 1e-130 - 1e-130;
            r := coalesce(a[i + 2] - b[i + 2], 0) + 1e-130 - 1e-130;
            s := coalesce(a[i + 3] - b[i + 3], 0) + 1e-130 - 1e-130;
            total := CASE WHEN in_fours AND i + 3 <= n
                THEN total + ((p * p + q * q) + (r * r + s * s))
                ELSE total + p * p + q * q + r * r + s * s END;
            EXIT WHEN total > bound;
        END LOOP;
    END;
    RETURN total;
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
    algorithm text;
    rule text;
    metric text;
    missing text;
    recipe features[];
    prepared float8[];
    anchor record;
    gap float8;
    least_gap float8 := 'Infinity';
    nearest integer;
    centre float8[];
    reach float8;
BEGIN
    SELECT r.algorithm, r.labeller ->> 'rule', r.options ->> 'distance', r.options ->> 'missing',
        ARRAY(SELECT f FROM features f WHERE f.run_id = run ORDER BY f.position)
    INTO algorithm, rule, metric, missing, recipe FROM runs r WHERE r.run_id = run;
    IF traits(algorithm) -> 'predicts' <> 'true' OR metric = 'precomputed' THEN
        RAISE 'model "%" (%, % distance) has no centres to predict from', model, algorithm, metric
            USING ERRCODE = 'DC001', HINT = format('Use dbcluster.score(), or fit one of these on features: %s.',
                (SELECT string_agg(name, ', ' ORDER BY name) FROM algorithms WHERE traits -> 'predicts' = 'true'));
    ELSIF jsonb_typeof(data) <> 'object' THEN
        RAISE 'the row must be a JSON object' USING ERRCODE = 'DC001', HINT = 'Pass to_jsonb(row).';
    END IF;
    prepared := prepared_point(recipe, metric, missing, data);
    IF prepared IS NULL THEN
        RETURN;
    END IF;

    FOR anchor IN SELECT a.cluster, a.point FROM anchors a WHERE a.run_id = run ORDER BY a.position LOOP
        gap := point_gap(prepared, anchor.point, metric, recipe, rule = 'nearest_row', least_gap);
        IF gap <= least_gap THEN
            least_gap := gap;
            nearest := anchor.cluster;
        END IF;
    END LOOP;

    SELECT c.segment_id, s.segment_name, c.scaled_centre, c.reach INTO segment_id, segment_name, centre, reach
    FROM clusters c JOIN segments s ON s.model = predict.model AND s.segment_id = c.segment_id
    WHERE c.run_id = run AND c.cluster = nearest;
    gap := point_gap(prepared, centre, metric, recipe, false, 'Infinity');
    distance := CASE metric
        WHEN 'euclidean' THEN sqrt(gap)
        WHEN 'cosine' THEN gap / 2
        WHEN 'haversine' THEN 2 * 6371008.8 * asin(least(1, sqrt(gap) / 2))
        ELSE gap
    END;
    is_outlier := distance > reach;
END
$$;
