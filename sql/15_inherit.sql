-- A refit starts from its model's settings, and a scoring takes them whole.

-- Starting keys name rows, so they stay only in a job's `options`, where forget() looks for them.
CREATE OR REPLACE FUNCTION dbcluster_private.without_row_keys(options jsonb)
RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN CASE WHEN jsonb_typeof(options -> 'init') = 'array' THEN options - 'init' ELSE options END;

-- The options of a version that a fit by `algorithm` could be given, less those at their default.
CREATE OR REPLACE FUNCTION dbcluster_private.options_to_inherit(stored jsonb, algorithm text)
RETURNS jsonb LANGUAGE sql STABLE SET search_path FROM CURRENT
RETURN (
    SELECT coalesce(jsonb_object_agg(name, value), '{}')
    FROM jsonb_each(jsonb_strip_nulls(stored)) JOIN options ON name = key
    WHERE (schema -> 'users' ? algorithm OR name = 'row_weight')  -- which is refused rather than lost
      AND fits_schema(value, schema) AND value IS DISTINCT FROM schema -> 'default'
      AND name NOT IN ('publish', 'inherit')
      AND (name <> 'init' OR traits(algorithm) -> 'inits' @> value)
      AND (name <> 'distance' OR traits(algorithm) -> 'distances' @> value)
);

-- The version that a refit starts from: the published one, or else the latest. While the first fit
-- is still under way, its request stands in.
CREATE OR REPLACE FUNCTION dbcluster_private.settings_to_inherit(model_name text)
RETURNS TABLE (origin text, source text, key text, key_kind text, algorithm text, options jsonb, settings jsonb)
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    (SELECT 'version ' || version, source, key, key_kind, algorithm, options, settings
     FROM runs JOIN models USING (model)
     WHERE model = model_name AND task = 'fit'
     ORDER BY run_id IS NOT DISTINCT FROM published_run DESC, version DESC LIMIT 1)
    UNION ALL
    (SELECT 'job ' || id, source, key, NULL, algorithm, options,
        jsonb_strip_nulls(jsonb_build_object('features', features, 'k', k, 'asked', asked))
     FROM dbcluster.jobs
     WHERE model = model_name AND task = 'fit' AND status IN ('queued', 'running')
     ORDER BY id DESC LIMIT 1)
    LIMIT 1
$$;

-- What the call gives overrides what is inherited, and takes along what would contradict it.
CREATE OR REPLACE FUNCTION dbcluster_private.as_refit(job dbcluster.jobs, source regclass)
RETURNS dbcluster.jobs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    given constant jsonb := coalesce(job.options, '{}');
    keeps_algorithm constant boolean := job.algorithm IS NULL;
    base record;
    base_features text[];
    inherited jsonb;
    is_regrouped boolean;
    keeps_k boolean;
    keeps_choices boolean;
    option text;
BEGIN
    SELECT * INTO base FROM settings_to_inherit(job.model);
    job.key := coalesce(job.key, base.key);
    job.algorithm := lower(coalesce(job.algorithm, base.algorithm));
    is_regrouped := given ? 'group_by'
        AND match_column(source, given ->> 'group_by') IS DISTINCT FROM match_column(source, base.options ->> 'group_by');
    keeps_k := job.k IS NULL AND traits(job.algorithm) -> 'takes_k' = 'true'
        AND NOT (given ?| '{k_range, k_by}' OR coalesce(jsonb_typeof(given -> 'init'), '') = 'array');
    IF keeps_k THEN  -- A k that was chosen holds only for the rows that it was chosen for.
        job.k := CASE WHEN is_regrouped THEN base.settings #>> '{asked, k}' ELSE base.settings ->> 'k' END;
    END IF;

    IF base.settings ? 'features' THEN
        base_features := ARRAY(
            SELECT coalesce(match_column(source, name), name) FROM unnest(names_in(base.settings -> 'features')) AS name);
    END IF;
    IF job.features IS NOT NULL THEN
        job.features := with_coordinates(source, find_columns(source, job.features));
    ELSIF base_features IS NOT NULL THEN
        job.features := ARRAY(
            SELECT name FROM unnest(base_features) AS name
            WHERE name <> ALL (ARRAY(
                SELECT coalesce(match_column(source, other), other)
                FROM unnest(names_in(given -> 'exclude') || names_in(given -> 'describe') || (given ->> 'group_by') || job.truth
                    || nullif(given ->> 'row_weight', base.options ->> 'row_weight')) AS other
                WHERE other IS NOT NULL)));
    END IF;

    -- What dbcluster had chosen by itself, such as eps, holds only in the space that it was chosen in.
    inherited := coalesce(base.settings #> '{asked, options}', '{}');
    keeps_choices := job.features IS NOT DISTINCT FROM base_features AND NOT is_regrouped AND NOT EXISTS (
        SELECT FROM jsonb_each(given)
        WHERE key IN ('distance', 'scale', 'log', 'weights', 'reduce', 'row_weight')
          AND value IS DISTINCT FROM base.options -> key AND value IS DISTINCT FROM inherited -> key);
    IF keeps_choices THEN
        inherited := inherited || jsonb_strip_nulls(base.options);
    ELSE
        inherited := jsonb_build_object('describe', base.options -> 'describe') || inherited;
    END IF;
    inherited := options_to_inherit(inherited, job.algorithm)
        - CASE WHEN job.k IS NOT NULL THEN '{k_range, k_by}'::text[] ELSE '{}' END
        - CASE WHEN job.features IS NOT NULL THEN 'exclude' ELSE '' END
        - CASE WHEN job.source <> base.source THEN 'read' ELSE '' END;

    -- Options that name columns keep only those that still have that part.
    FOREACH option IN ARRAY ARRAY['describe', 'log'] LOOP
        CONTINUE WHEN jsonb_typeof(inherited -> option) IS DISTINCT FROM 'array' OR job.features IS NULL;
        inherited[option] := to_jsonb(ARRAY(
            SELECT name FROM unnest(names_in(inherited -> option)) AS stored, match_column(source, stored) AS name
            WHERE (name = ANY (job.features)) = (option = 'log') AND name IS DISTINCT FROM match_column(source, given ->> 'group_by')
              AND has_column_privilege(source, stored_column(source, name), 'SELECT')));
    END LOOP;
    IF inherited ? 'weights' AND job.features IS NOT NULL THEN
        inherited['weights'] := (
            SELECT jsonb_object_agg(key, value) FROM jsonb_each(inherited -> 'weights')
            WHERE match_column(source, key) = ANY (job.features));
    END IF;

    job.options := inherited || given;
    job.asked := jsonb_strip_nulls(((base.settings -> 'asked') - '{options, groups_keep, rough_group_count}'::text[]) || job.asked || jsonb_build_object(
        'options', without_row_keys(coalesce(base.settings #> '{asked, options}', '{}') || given)));
    -- Each group has choices of its own, which the worker hands on by the same rules.
    IF job.options ->> 'group_by' IS NOT NULL AND NOT is_regrouped THEN
        job.asked['groups_keep'] := jsonb_build_object(
            'k', keeps_k AND job.k IS NULL, 'algorithm', keeps_algorithm,
            'options', keeps_choices, 'except', ARRAY(SELECT jsonb_object_keys(given)));
    END IF;
    PERFORM check_model_key(job, source, base.key_kind);
    RETURN job;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.as_score(job dbcluster.jobs, source regclass)
RETURNS dbcluster.jobs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    base runs;
BEGIN
    SELECT runs.* INTO base FROM runs JOIN models USING (model)
    WHERE run_id = job.base_run AND task = 'fit' AND acts_as(models.owner_id);
    IF NOT FOUND THEN
        RAISE 'run % is not a version of a model that you own', job.base_run
            USING ERRCODE = 'DC002', HINT = 'Only its owner scores with a model; others can use dbcluster.predict().';
    ELSIF base.options ->> 'distance' = 'precomputed' THEN
        RAISE 'model "%" was fitted on given distances, so it cannot place new rows', base.model
            USING ERRCODE = 'DC001', HINT = 'Refit it on pairs that include them.';
    END IF;
    job.model := base.model;
    job.algorithm := base.algorithm;
    job.key := coalesce(job.key, base.key);
    IF base.numbering IS NOT NULL THEN
        job.asked['key_counts_rows'] := 'true';
    END IF;
    PERFORM check_model_key(job, source, base.key_kind);
    job.features := ARRAY(SELECT name FROM features WHERE run_id = base.run_id AND group_number = 0 ORDER BY position);
    job.options := job.options || jsonb_strip_nulls(jsonb_build_object('group_by', base.options -> 'group_by'));

    -- A label does not depend on the row's weight, so the source may lack that column.
    IF NOT job.options ? 'row_weight' THEN
        job.options := job.options || coalesce((
            SELECT jsonb_build_object('row_weight', name) FROM source_columns(source)
            WHERE name = match_column(source, base.options ->> 'row_weight')
              AND kind IN ('number', 'money') AND has_column_privilege(source, number, 'SELECT')), '{}');
    END IF;

    -- Topics and places are described by other columns, which are read again if the source has them.
    IF NOT job.options ? 'describe' AND (base.options ->> 'distance' = 'haversine'
        OR EXISTS (SELECT FROM keywords WHERE run_id = base.run_id)
        OR (SELECT bool_and(kind = 'vector') FROM features WHERE run_id = base.run_id))
    THEN
        job.options['describe'] := to_jsonb(ARRAY(
            SELECT name FROM source_columns(source)
            WHERE base.options -> 'describe' ? name AND has_column_privilege(source, number, 'SELECT')
              AND kind_family(kind) <> 'vector'));
    END IF;
    RETURN job;
END
$$;

-- A key must mean the same row in each of a model's runs, so none is guessed.
CREATE OR REPLACE FUNCTION dbcluster_private.check_model_key(job dbcluster.jobs, source regclass, fitted_kind text)
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    given record;
BEGIN
    SELECT * INTO given FROM key_input(source, job.key);
    IF job.key IS NULL THEN
        RETURN;  -- The rows are pairs.
    ELSIF given.kind IS NULL THEN
        RAISE '% has no column "%" to take as the key of model "%"', qualified_name(source), job.key, job.model
            USING ERRCODE = 'DC001', HINT = 'Name the column that holds the same keys, as key => ''...''.';
    ELSIF replace(given.kind, 'decimal', 'text') <> replace(fitted_kind, 'decimal', 'text') THEN
        RAISE 'key "%" has type %, but the model''s keys are of kind %', job.key, given.type_id::regtype, fitted_kind
            USING ERRCODE = 'DC001', HINT = 'Name another key, or use a view that casts it.';
    END IF;
END
$$;

-- The spelling for a job's keys: its model's if that has one, and else its `own`.
CREATE OR REPLACE FUNCTION dbcluster_private.spelling_for(job dbcluster.jobs, own jsonb)
RETURNS jsonb LANGUAGE plpgsql STABLE STRICT SET search_path FROM CURRENT AS $$
DECLARE
    fitted constant jsonb := CASE job.task
        WHEN 'score' THEN (SELECT key_spelling FROM runs WHERE run_id = job.base_run)
        ELSE (SELECT settings #> '{asked, key_spelling}' FROM settings_to_inherit(job.model))
    END;
    spelling constant jsonb := (SELECT jsonb_object_agg(key, coalesce(fitted -> key, value)) FROM jsonb_each(own));
BEGIN
    -- Only the capture can spell keys otherwise than the rest of the source.
    IF (is_promotion(job) OR job.options ->> 'read' = 'direct') AND NOT spell_alike(own, spelling) THEN
        RAISE 'the key % would be spelled otherwise than in model "%"', job.key, job.model
            USING ERRCODE = 'DC001', HINT = format('Read the source after you SET these as the model has them: %s.', spelling);
    END IF;
    RETURN spelling;
END
$$;
