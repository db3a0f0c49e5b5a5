-- Why a row is in its segment and not in the runner-up.
--
-- The row's lead is its gap to the runner-up's anchor less the gap to its own. A feature's pull is
-- the lead that the row would lose if that feature lay halfway between the two anchors. This needs
-- to know nothing of the distance or the labeller. Where a gap is a sum over the features, as the
-- squared Euclidean distance is, the pulls add up to the lead.

-- Carries an anchor back through the steps that mix the features, so that each of its numbers belongs
-- to one feature again. `unmixed` is the row before those steps, whose length the anchor takes.
CREATE OR REPLACE FUNCTION dbcluster_private.unmixed_anchor(anchor float8[], mixing dbcluster_private.steps[], unmixed float8[])
RETURNS float8[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    step constant dbcluster_private.steps := mixing[1];
    later float8[];
BEGIN
    IF cardinality(mixing) = 0 THEN
        RETURN anchor[:cardinality(unmixed)];  -- a labeller may keep more behind the point
    END IF;
    later := unmixed_anchor(anchor, mixing[2:], apply_step(step.step, step.numbers, unmixed, false));
    -- Adding 1e-130 and taking it away zeroes a number whose product would raise an underflow.
    RETURN CASE step.step
        WHEN 'globe' THEN ARRAY[atan2d(later[3], sqrt(1 - least(1, (later[3] + 1e-130 - 1e-130) ^ 2))), atan2d(later[2], later[1])]
        WHEN 'unit_length' THEN ARRAY(
            SELECT (x + 1e-130 - 1e-130) * (SELECT sqrt(sum(v * v)) FROM unnest(unmixed) AS v WHERE abs(v) > 1e-150)
            FROM unnest(later) AS x)
        WHEN 'project' THEN ARRAY(
            SELECT step.numbers[1][i] + (
                SELECT sum((x + 1e-130 - 1e-130) * step.numbers[component + 1][i])
                FROM unnest(later) WITH ORDINALITY AS _ (x, component))
            FROM generate_series(1, cardinality(unmixed)) AS i)
    END;
END
$$;

-- Each feature's pull, for what place_row() found.
CREATE OR REPLACE FUNCTION dbcluster_private.pulls(placed record, data jsonb)
RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    recipe constant features[] := placed.recipe;
    mixing constant steps[] := ARRAY(
        SELECT s FROM unnest(placed.recipe_steps) AS s WHERE s.step IN ('globe', 'unit_length', 'project'));
    unmixed constant float8[] := prepared_point(
        recipe, trim_array(placed.recipe_steps, cardinality(mixing)), placed.missing, data);
    own constant float8[] := (placed.nearest).point;
    other constant float8[] := (placed.runner_up).point;
    own_unmixed constant float8[] := unmixed_anchor(own, mixing, unmixed);
    other_unmixed constant float8[] := unmixed_anchor(other, mixing, unmixed);
    lead constant float8 := anchor_gap(placed.point, other, placed.rule, placed.metric, recipe, 'Infinity')
        - anchor_gap(placed.point, own, placed.rule, placed.metric, recipe, 'Infinity');
    feature features;
    step steps;
    first integer := 1;
    moved float8[];
    pulls float8[] := '{}';
BEGIN
    FOREACH feature IN ARRAY recipe LOOP
        moved := unmixed;
        FOR i IN first .. first + cardinality(feature.dimensions) - 1 LOOP
            CONTINUE WHEN moved[i] IS NULL;
            moved[i] := CASE
                WHEN placed.metric = 'gower' AND feature.kind = 'category' THEN -2  -- neither's category
                WHEN placed.metric = 'haversine' AND abs(own_unmixed[i] - other_unmixed[i]) > 180
                    THEN (own_unmixed[i] + other_unmixed[i]) / 2 + 180  -- across the date line
                ELSE nullif((own_unmixed[i] + other_unmixed[i]) / 2, 'NaN')
            END;
        END LOOP;
        first := first + cardinality(feature.dimensions);
        FOREACH step IN ARRAY mixing LOOP
            moved := apply_step(step.step, step.numbers, moved, false);
            EXIT WHEN moved IS NULL;
        END LOOP;
        -- A row that is left with no direction has no lead.
        pulls := pulls || (lead - CASE WHEN moved IS NULL THEN 0 ELSE
            anchor_gap(moved, other, placed.rule, placed.metric, recipe, 'Infinity')
            - anchor_gap(moved, own, placed.rule, placed.metric, recipe, 'Infinity') END);
    END LOOP;
    RETURN pulls;
END
$$;

-- No rows for a row that scoring would exclude.
CREATE OR REPLACE FUNCTION dbcluster.why(model text, data jsonb)
RETURNS TABLE (
    feature text, value text, segment_name text, typical text, runner_up_name text, runner_up_typical text,
    contribution float8
) LANGUAGE plpgsql STABLE STRICT ROWS 10
SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    placed record := place_row(model, data, wants_runner_up => true);
    own constant integer := (placed.nearest).cluster;
    other constant integer := (placed.runner_up).cluster;
    feature_pulls float8[];
    typicals jsonb;
BEGIN
    IF placed.point IS NULL THEN
        RETURN;
    ELSIF other IS NOT NULL THEN
        feature_pulls := pulls(placed, data);
    END IF;
    SELECT (SELECT s.segment_name FROM segment_of(model, placed.run, own) s),
        (SELECT s.segment_name FROM segment_of(model, placed.run, other) s WHERE other IS NOT NULL),
        jsonb_object_agg(p.cluster || ' ' || p.feature, nullif(p.typical, ''))
    INTO segment_name, runner_up_name, typicals
    FROM profiles p WHERE p.run_id = placed.run AND p.cluster IN (own, other);

    RETURN QUERY
    SELECT f.name,
        CASE WHEN f.kind = 'vector' AND length(given) > 60 THEN left(given, 57) || '...' ELSE given END,
        segment_name, typicals ->> (own || ' ' || f.name), runner_up_name, typicals ->> (other || ' ' || f.name),
        CASE WHEN pull = 0 THEN 0 ELSE pull / sum(abs(pull)) OVER () END
    FROM unnest(placed.recipe) WITH ORDINALITY AS f,
        LATERAL (SELECT feature_pulls[f.ordinality], given_value(data, f.name) #>> '{}') AS _ (pull, given)
    ORDER BY pull DESC, f.position;
END
$$;
