-- Turns one row into a point for predict(), by the steps that a run stored. Nothing is decided
-- here: the arithmetic is that of dbcluster/core/prepare/steps.py, and NULL is its NaN.

-- As in the worker, a time with no zone is in UTC.
CREATE OR REPLACE FUNCTION dbcluster_private.epoch_seconds(value text)
RETURNS float8 LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET timezone = 'UTC' AS $$
BEGIN
    RETURN date_part('epoch', value::timestamptz);
END
$$;

-- The functions below run under the search_path of their caller, as a SET clause costs time.

-- The row's entry for a column: by its name, in any letter case, or as a point's coordinate.
CREATE OR REPLACE FUNCTION dbcluster_private.given_value(data jsonb, column_name text)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    given jsonb := data -> column_name;
BEGIN
    IF given IS NULL THEN
        SELECT value INTO given FROM jsonb_each(data) WHERE lower(key) = lower(column_name);
        given := coalesce(given, given_coordinate(data, column_name));
    END IF;
    IF given IS NULL THEN
        RAISE 'the row has no "%", which the model needs', column_name USING ERRCODE = 'DC001',
            HINT = 'Pass every feature, as to_jsonb(row) does. Give null for a missing value.';
    END IF;
    RETURN given;
END
$$;

-- A feature's value as numbers, in the units that the worker reads; NULL where it is missing.
CREATE OR REPLACE FUNCTION dbcluster_private.feature_values(feature dbcluster_private.features, given jsonb)
RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    value constant text := given #>> '{}';
    is_text constant boolean := jsonb_typeof(given) = 'string';
    usual constant text := feature.spellings ->> lower(btrim(value, E' \t\r\n') COLLATE "C");
BEGIN
    RETURN CASE
        WHEN value IS NULL OR usual = '' OR (feature.kind = 'vector' AND value IN ('[]', '{}'))
            THEN array_fill(NULL::float8, ARRAY[feature.width])
        WHEN feature.kind = 'category' THEN ARRAY[coalesce(
            array_position(feature.categories, coalesce(usual, value)),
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

-- Fills the gaps from the nearest prototype, by the values that are there; the first on a tie.
CREATE OR REPLACE FUNCTION dbcluster_private.filled_alike(vals float8[], prototypes float8[])
RETURNS float8[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    squared float8;
    least_squared float8 := 'Infinity';
    nearest integer := 1;
BEGIN
    FOR p IN 1 .. array_length(prototypes, 1) LOOP
        squared := 0;
        FOR i IN 1 .. cardinality(vals) LOOP
            -- Adding 1e-130 and taking it away zeroes a gap whose square would raise an underflow.
            squared := squared + coalesce(vals[i] - prototypes[p][i] + 1e-130 - 1e-130, 0) ^ 2;
        END LOOP;
        IF squared < least_squared THEN
            least_squared := squared;
            nearest := p;
        END IF;
    END LOOP;
    FOR i IN 1 .. cardinality(vals) LOOP
        vals[i] := coalesce(vals[i], prototypes[nearest][i]);
    END LOOP;
    RETURN vals;
END
$$;

-- The matrix's first row is the mean, and each further one a principal component.
CREATE OR REPLACE FUNCTION dbcluster_private.projected(vals float8[], matrix float8[])
RETURNS float8[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    total float8;
    point float8[] := '{}';
BEGIN
    FOR i IN 1 .. cardinality(vals) LOOP
        vals[i] := vals[i] - matrix[1][i] + 1e-130 - 1e-130;
    END LOOP;
    FOR component IN 2 .. array_length(matrix, 1) LOOP
        total := 0;
        FOR i IN 1 .. cardinality(vals) LOOP
            total := total + vals[i] * matrix[component][i];
        END LOOP;
        point := point || total;
    END LOOP;
    RETURN point;
END
$$;

-- `numbers` is the step's matrix. Gives NULL for a row that the step has no answer for.
CREATE OR REPLACE FUNCTION dbcluster_private.apply_step(step text, numbers float8[], vals float8[], after_log boolean)
RETURNS float8[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    n constant integer := cardinality(vals);
    x float8;
BEGIN
    CASE step
    WHEN 'scale' THEN
        FOR i IN 1 .. n LOOP
            x := vals[i] - numbers[1][i];
            -- The worker's log may differ in its last bit, which cosine would take for a direction.
            vals[i] := CASE WHEN after_log AND abs(x) < 1e-15 * abs(vals[i]) THEN 0 ELSE x / numbers[2][i] END;
        END LOOP;
    WHEN 'log' THEN
        FOR i IN 1 .. n LOOP
            x := vals[i] / numbers[1][i];
            vals[i] := CASE
                WHEN abs(x) >= 1 THEN sign(x) * ln(1 + abs(x))
                WHEN 1 + abs(x) > 1 THEN ln(1 + abs(x)) * (x / (1 + abs(x) - 1))  -- keeps a small x's digits
                ELSE x
            END;
        END LOOP;
    WHEN 'single' THEN
        FOR i IN 1 .. n LOOP
            CONTINUE WHEN NOT (abs(vals[i]) > 1e-37 AND abs(vals[i]) < 1e38);
            vals[i] := vals[i]::float4;
        END LOOP;
    WHEN 'blank' THEN
        vals[1] := CASE WHEN vals[1] <> ALL (numbers) THEN vals[1] END;
    WHEN 'fill' THEN
        FOR i IN 1 .. n LOOP
            vals[i] := coalesce(vals[i], numbers[1][i]);
        END LOOP;
    WHEN 'weight' THEN
        FOR i IN 1 .. n LOOP
            vals[i] := vals[i] * numbers[1][1];
        END LOOP;
    WHEN 'one_hot' THEN
        x := vals[1];
        vals := '{}';
        FOR i IN 1 .. numbers[1][1]::integer LOOP
            vals[i] := (x = i - 1)::integer;
        END LOOP;
    WHEN 'fill_alike' THEN
        IF array_position(vals, NULL) IS NOT NULL THEN
            vals := filled_alike(vals, numbers);
        END IF;
    WHEN 'project' THEN
        vals := projected(vals, numbers);
    WHEN 'globe' THEN
        IF abs(vals[1]) > 90 OR abs(vals[2]) > 360 THEN
            RAISE 'latitude %, longitude % is not on the globe', vals[1], vals[2]
                USING ERRCODE = 'DC001', HINT = 'Give degrees, and check that the two are not swapped.';
        END IF;
        x := cos(radians(vals[1]));
        vals := ARRAY[x * cos(radians(vals[2])), x * sin(radians(vals[2])), sin(radians(vals[1]))];
    WHEN 'unit_length' THEN
        x := (SELECT sqrt(sum(v * v)) FROM unnest(vals) AS v WHERE abs(v) > 1e-150);
        vals := CASE WHEN x > 0 THEN ARRAY(SELECT v / x FROM unnest(vals) AS v) END;
    END CASE;
    RETURN vals;
END
$$;

-- The row as a prepared point, or NULL if scoring would exclude it.
CREATE OR REPLACE FUNCTION dbcluster_private.prepared_point(
    features dbcluster_private.features[], steps dbcluster_private.steps[], missing text, data jsonb
) RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    feature dbcluster_private.features;
    indexed dbcluster_private.steps[] := steps;  -- a variable, unlike an argument, is quick to index
    next integer := 1;
    step dbcluster_private.steps := indexed[1];
    after_log boolean;
    vals float8[];
    is_whole boolean;
    n_whole integer := 0;
    n_weighed integer := 0;
    n_weighed_whole integer := 0;
    point float8[] := '{}';
BEGIN
    FOREACH feature IN ARRAY features LOOP
        vals := feature_values(feature, coalesce(data -> feature.name, given_value(data, feature.name)));
        IF cardinality(vals) <> feature.width THEN
            RAISE 'feature "%" has % values, but the model was fitted on %', feature.name, cardinality(vals), feature.width
                USING ERRCODE = 'DC001', HINT = 'Pass a vector of the same length.';
        END IF;
        IF vals && '{NaN, Infinity, -Infinity}' THEN
            vals := array_replace(array_replace(array_replace(vals, 'NaN', NULL), 'Infinity', NULL), '-Infinity', NULL);
        END IF;

        after_log := false;
        WHILE step.feature = feature.position LOOP
            IF step.step = 'scale' AND feature.width = 1 AND NOT after_log THEN  -- too common to pay for a call
                vals[1] := (vals[1] - step.numbers[1][1]) / step.numbers[2][1];
            ELSE
                vals := apply_step(step.step, step.numbers, vals, after_log);
                after_log := step.step = 'log';
            END IF;
            next := next + 1;
            step := indexed[next];
        END LOOP;
        is_whole := array_position(vals, NULL) IS NULL;
        IF missing = 'error' AND NOT is_whole THEN
            RAISE 'feature "%" is missing', feature.name USING ERRCODE = 'DC001',
                HINT = 'Fill it in, or refit with the option "missing" set to "skip" or "impute".';
        ELSIF 1e140 < ANY (vals) OR -1e140 > ANY (vals) THEN
            RAISE 'feature "%" is too large to measure distances with', feature.name
                USING ERRCODE = 'DC001', HINT = 'Fix the value, or refit with it in the option "log".';
        END IF;
        n_whole := n_whole + is_whole::integer;
        IF feature.weight > 0 THEN
            n_weighed := n_weighed + 1;
            n_weighed_whole := n_weighed_whole + is_whole::integer;
        END IF;
        point := point || vals;
    END LOOP;

    IF (CASE
        WHEN missing = 'skip' THEN n_whole < cardinality(features)
        WHEN missing <> 'auto' THEN n_whole = 0
        WHEN n_weighed > 0 THEN 2 * n_weighed_whole <= n_weighed
        ELSE 2 * n_whole <= cardinality(features)
    END) THEN
        RETURN NULL;
    END IF;
    WHILE next <= cardinality(steps) AND point IS NOT NULL LOOP
        point := apply_step(indexed[next].step, indexed[next].numbers, point, false);
        next := next + 1;
    END LOOP;
    RETURN point;
END
$$;
