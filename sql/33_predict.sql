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

-- Under the option "size". `anchor` holds a centre, its price, a discount, and the one place that gets that.
CREATE OR REPLACE FUNCTION dbcluster_private.priced_gap(point float8[], anchor float8[], bound float8)
RETURNS float8 LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    n constant integer := cardinality(point);
    discount float8 := anchor[n + 2];
BEGIN
    IF discount > 0 AND dbcluster_private.point_gap(point, anchor[n + 3:], 'euclidean', NULL, false, discount) > 1e-12 * discount THEN
        discount := 0;
    END IF;
    RETURN dbcluster_private.point_gap(point, anchor, 'euclidean', NULL, false, bound + discount) - discount + anchor[n + 1];
END
$$;

-- A row takes the anchor with the smallest gap, by the rules in dbcluster/core/algorithms/labellers.py.
-- PostgreSQL inlines this function.
CREATE OR REPLACE FUNCTION dbcluster_private.anchor_gap(
    point float8[], anchor float8[], rule text, metric text, features dbcluster_private.features[], bound float8
) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN CASE rule
    WHEN 'likeliest_component' THEN dbcluster_private.negative_log_density(point, anchor)
    WHEN 'cheapest_centre' THEN dbcluster_private.priced_gap(point, anchor, bound)
    ELSE dbcluster_private.point_gap(point, anchor, metric, features, rule = 'nearest_row', bound)
END;

-- The search behind predict() and why(), under their settings. It gives the row's nearest anchor in
-- the published version and, if asked, the nearest that stands for another cluster. `point` is NULL
-- for a row that scoring would exclude.
CREATE OR REPLACE FUNCTION dbcluster_private.place_row(
    model_name text, data jsonb, wants_runner_up boolean,
    OUT run bigint, OUT rule text, OUT metric text, OUT missing text,
    OUT recipe dbcluster_private.features[], OUT recipe_steps dbcluster_private.steps[], OUT point float8[],
    OUT nearest dbcluster_private.anchors, OUT runner_up dbcluster_private.anchors
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    method text;
    is_served boolean;
    group_by text;
    group_kind text;
    first_anchor integer := 0;
    last_anchor integer := 2147483647;
    anchor anchors;
    gap float8;
    least_gap float8 := 'Infinity';
    bound float8 := 'Infinity';  -- the gap of the runner-up if one is wanted, and else the least
BEGIN
    run := published_run(model_name);
    SELECT r.algorithm, a.traits -> 'predicts' = 'true',
        r.labeller ->> 'rule', r.options ->> 'distance', r.options ->> 'missing',
        ARRAY(SELECT f FROM features f WHERE f.run_id = r.run_id AND f.group_number = 0 ORDER BY f.position),
        ARRAY(SELECT s FROM steps s WHERE s.run_id = r.run_id AND s.group_number = 0 ORDER BY s.position),
        r.options ->> 'group_by', r.settings ->> 'group_kind'
    INTO method, is_served, rule, metric, missing, recipe, recipe_steps, group_by, group_kind
    FROM runs r JOIN algorithms a ON a.name = r.algorithm WHERE r.run_id = run;
    IF group_by IS NOT NULL AND jsonb_typeof(data) = 'object' THEN  -- The row's group stands in for the run.
        SELECT g.algorithm, traits(g.algorithm) -> 'predicts' = 'true',
            g.labeller ->> 'rule', coalesce(g.own_options ->> 'distance', metric),
            ARRAY(SELECT f FROM features f WHERE f.run_id = run AND f.group_number = g.group_number ORDER BY f.position),
            ARRAY(SELECT s FROM steps s WHERE s.run_id = run AND s.group_number = g.group_number ORDER BY s.position),
            g.anchors_before, g.anchors_before + g.n_anchors - 1
        INTO method, is_served, rule, metric, recipe, recipe_steps, first_anchor, last_anchor
        FROM groups g
        WHERE g.run_id = run AND g.group_value = (SELECT group_text(given_value(data, group_by), group_kind))
          AND g.reason IS NULL;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END IF;
    IF NOT is_served OR metric = 'precomputed' THEN
        RAISE 'model "%" (%, % distance) has no centres to predict from', model_name, method, metric
            USING ERRCODE = 'DC001', HINT = format('Use dbcluster.score(), or fit one of these on features: %s.',
                (SELECT string_agg(name, ', ' ORDER BY name) FROM algorithms WHERE traits -> 'predicts' = 'true'));
    ELSIF jsonb_typeof(data) <> 'object' THEN
        RAISE 'the row must be a JSON object' USING ERRCODE = 'DC001', HINT = 'Pass to_jsonb(row).';
    END IF;
    point := prepared_point(recipe, recipe_steps, missing, data);
    IF point IS NULL THEN
        RETURN;
    END IF;

    FOR anchor IN
        SELECT a.* FROM anchors a WHERE a.run_id = run AND a.position BETWEEN first_anchor AND last_anchor ORDER BY a.position
    LOOP
        gap := anchor_gap(point, anchor.point, rule, metric, recipe, bound);
        CONTINUE WHEN gap > bound;
        IF gap <= least_gap THEN
            IF NOT wants_runner_up THEN
                bound := gap;
            ELSIF anchor.cluster <> nearest.cluster THEN
                runner_up := nearest;
                bound := least_gap;
            END IF;
            nearest := anchor;
            least_gap := gap;
        ELSIF anchor.cluster <> nearest.cluster THEN
            runner_up := anchor;
            bound := gap;
        END IF;
    END LOOP;
END
$$;

-- All NULL for a row that scoring would exclude.
CREATE OR REPLACE FUNCTION dbcluster.predict(
    model text, data jsonb,
    OUT segment_id integer, OUT segment_name text, OUT distance float8, OUT is_outlier boolean
) LANGUAGE plpgsql STABLE STRICT
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    placed record := place_row(model, data, wants_runner_up => false);
    gap float8;
    centre float8[];
    reach float8;
BEGIN
    IF placed.point IS NULL THEN
        RETURN;
    END IF;
    SELECT c.segment_id, s.segment_name, c.scaled_centre, c.reach INTO segment_id, segment_name, centre, reach
    FROM clusters c JOIN segments s ON s.model = predict.model AND s.segment_id = c.segment_id
    WHERE c.run_id = placed.run AND c.cluster = (placed.nearest).cluster;
    gap := point_gap(placed.point, centre, placed.metric, placed.recipe, false, 'Infinity');
    distance := CASE placed.metric
        WHEN 'euclidean' THEN sqrt(gap)
        WHEN 'cosine' THEN gap / 2
        WHEN 'haversine' THEN 2 * 6371008.8 * asin(least(1, sqrt(gap) / 2))
        ELSE gap
    END;
    is_outlier := distance > reach;
END
$$;
