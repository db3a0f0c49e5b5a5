-- Scoring one row inside a query. It follows the worker's arithmetic step by step, so that the two
-- break ties alike.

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
                FOR i IN first .. first + feature.width - 1 LOOP
                    CONTINUE WHEN a[i] IS NULL OR b[i] = 'NaN';
                    total := total + feature.weight
                        * CASE feature.kind WHEN 'category' THEN (a[i] <> b[i])::int ELSE abs(a[i] - b[i]) END;
                    weight := weight + feature.weight;
                END LOOP;
                first := first + feature.width;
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

-- Minus the log of a mixture component's weight times its density at the point: less is likelier.
-- `component` holds its mean, its log scale, then its whitening matrix by rows, or just the diagonal.
CREATE OR REPLACE FUNCTION dbcluster_private.negative_log_density(point float8[], component float8[])
RETURNS float8 LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    n constant integer := cardinality(point);
    is_diagonal constant boolean := cardinality(component) = 2 * n + 1;
    entry integer := n + 1;
    whitened float8;
    total float8 := 0;
BEGIN
    FOR i IN 1 .. n LOOP
        whitened := 0;
        FOR j IN CASE WHEN is_diagonal THEN i ELSE 1 END .. CASE WHEN is_diagonal THEN i ELSE n END LOOP
            entry := entry + 1;
            -- PostgreSQL raises an error on underflow, so tiny factors are zeroed.
            whitened := whitened + (component[entry] + 1e-140 - 1e-140) * (point[j] - component[j] + 1e-140 - 1e-140);
        END LOOP;
        whitened := least(abs(whitened), 1e150) + 1e-140 - 1e-140;
        total := total + whitened * whitened;
    END LOOP;
    RETURN least(total, 1e300) / 2 - component[n + 1];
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
    steps steps[];
    prepared float8[];
    anchor record;
    gap float8;
    least_gap float8 := 'Infinity';
    nearest integer;
    centre float8[];
    reach float8;
BEGIN
    SELECT r.algorithm, r.labeller ->> 'rule', r.options ->> 'distance', r.options ->> 'missing',
        ARRAY(SELECT f FROM features f WHERE f.run_id = run ORDER BY f.position),
        ARRAY(SELECT s FROM steps s WHERE s.run_id = run ORDER BY s.position)
    INTO algorithm, rule, metric, missing, recipe, steps FROM runs r WHERE r.run_id = run;
    IF traits(algorithm) -> 'predicts' <> 'true' OR metric = 'precomputed' THEN
        RAISE 'model "%" (%, % distance) has no centres to predict from', model, algorithm, metric
            USING ERRCODE = 'DC001', HINT = format('Use dbcluster.score(), or fit one of these on features: %s.',
                (SELECT string_agg(name, ', ' ORDER BY name) FROM algorithms WHERE traits -> 'predicts' = 'true'));
    ELSIF jsonb_typeof(data) <> 'object' THEN
        RAISE 'the row must be a JSON object' USING ERRCODE = 'DC001', HINT = 'Pass to_jsonb(row).';
    END IF;
    prepared := prepared_point(recipe, steps, missing, data);
    IF prepared IS NULL THEN
        RETURN;
    END IF;

    FOR anchor IN SELECT a.cluster, a.point FROM anchors a WHERE a.run_id = run ORDER BY a.position LOOP
        gap := CASE rule
            WHEN 'likeliest_component' THEN negative_log_density(prepared, anchor.point)
            ELSE point_gap(prepared, anchor.point, metric, recipe, rule = 'nearest_row', least_gap)
        END;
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
