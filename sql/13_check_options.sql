-- Checks on a job's algorithm, k and options that need no look at its source.

-- An algorithm's record in dbcluster/algorithms.py.
CREATE OR REPLACE FUNCTION dbcluster_private.traits(algorithm text)
RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT traits FROM dbcluster_private.algorithms WHERE name = algorithm);

-- The part of JSON Schema that the options' declaration uses. JSON's numbers have no bounds, so
-- each must also be one that the worker reads as the same integer, or as a finite, nonzero float.
CREATE OR REPLACE FUNCTION dbcluster_private.fits_schema(value jsonb, schema jsonb)
RETURNS boolean LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
BEGIN
    IF schema ? 'anyOf' THEN
        RETURN EXISTS (
            SELECT FROM jsonb_array_elements(schema -> 'anyOf') AS _ (choice)
            WHERE fits_schema(fits_schema.value, choice));
    ELSIF jsonb_typeof(value) <> replace(schema ->> 'type', 'integer', 'number') THEN
        RETURN false;
    END IF;
    CASE jsonb_typeof(value)
    WHEN 'number' THEN
        RETURN (value >= schema -> 'minimum' AND value <= schema -> 'maximum'
            AND value > schema -> 'exclusiveMinimum' AND value < schema -> 'exclusiveMaximum'
            AND CASE schema ->> 'type'
                WHEN 'integer' THEN value::text ~ '^-?(\d{1,19}|\d{1,15}\.0+)$'
                ELSE value::numeric = 0 OR abs(value::numeric) BETWEEN 1e-300 AND 1e300
            END) IS NOT FALSE;
    WHEN 'array' THEN
        RETURN (to_jsonb(jsonb_array_length(value))
                BETWEEN schema -> 'minItems' AND schema -> 'maxItems') IS NOT FALSE
            AND NOT EXISTS (
                SELECT FROM jsonb_array_elements(fits_schema.value) AS _ (item)
                WHERE NOT fits_schema(item, schema -> 'items'));
    WHEN 'object' THEN
        RETURN NOT EXISTS (
            SELECT FROM jsonb_each(fits_schema.value) AS _ (name, item)
            WHERE NOT fits_schema(item, schema -> 'additionalProperties'));
    ELSE
        RETURN (coalesce(schema -> 'enum', schema -> 'const') @> value) IS NOT FALSE;
    END CASE;
END
$$;

-- `heeder` is the algorithm of a fit, or else the task.
CREATE OR REPLACE FUNCTION dbcluster_private.check_each_option(given jsonb, heeder text)
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    option record;
BEGIN
    FOR option IN
        SELECT key AS name, value, schema,
            CASE key WHEN 'init' THEN 10000 ELSE 1600 END AS most_entries  -- clusters, or columns
        FROM jsonb_each(given) LEFT JOIN options ON name = key
    LOOP
        IF option.schema IS NULL THEN
            RAISE 'unknown option "%"', option.name USING ERRCODE = 'DC001',
                HINT = format('The options of %s are: %s.', heeder,
                    (SELECT string_agg(name, ', ' ORDER BY name) FROM options WHERE schema -> 'users' ? heeder));
        ELSIF option.name = 'row_weight' AND NOT option.schema -> 'users' ? heeder THEN
            RAISE '% cannot use the option "row_weight"', heeder USING ERRCODE = 'DC001',
                HINT = format('These algorithms can: %s.',
                    (SELECT string_agg(name, ', ' ORDER BY name) FROM algorithms WHERE traits -> 'weighs_rows' = 'true'));
        ELSIF NOT option.schema -> 'users' ? heeder THEN
            RAISE 'option "%" has no effect on %', option.name, heeder USING ERRCODE = 'DC001',
                HINT = format('Remove it. It is for: %s.', translate(option.schema ->> 'users', '[]"', ''));
        ELSIF jsonb_array_length(jsonb_path_query_array(option.value, 'strict $.**{1}')) > option.most_entries THEN
            RAISE 'option "%" is over the limit of % entries', option.name, option.most_entries
                USING ERRCODE = 'DC001', HINT = 'Give fewer.';
        ELSIF NOT fits_schema(option.value, option.schema) THEN
            RAISE 'option "%" cannot be %', option.name, left(option.value::text, 100)
                USING ERRCODE = 'DC001', HINT = format('Give %s.', option.schema ->> 'expects');
        END IF;
    END LOOP;
END
$$;

-- Choices that are each fine alone, but not together.
CREATE OR REPLACE FUNCTION dbcluster_private.check_combination(job dbcluster.jobs)
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    given constant jsonb := job.options;
    own_traits constant jsonb := traits(job.algorithm);
    distance constant text := coalesce(given ->> 'distance', 'euclidean');
    starts constant jsonb := jsonb_path_query_first(given, 'strict $.init ? (@.type() == "array")', silent => true);
    units constant bigint := (given #> '{grid,0}')::bigint * (given #> '{grid,1}')::bigint
        * coalesce((given #> '{grid,2}')::bigint, 1);
    problem record;
BEGIN
    SELECT cause, remedy INTO problem
    FROM (VALUES
        (job.k NOT BETWEEN 1 AND 10000,
            format('k = %s is out of range', job.k),
            'Give a k from 1 to 10000, or NULL to have it chosen.'),
        (job.k IS NOT NULL AND own_traits -> 'takes_k' = 'false',
            format('%s finds the number of clusters itself and takes no k', job.algorithm),
            format('Leave k out, and steer it with the options %s.', btrim(own_traits ->> 'options', '[]'))),
        (job.k IS NOT NULL AND given ? 'k_range',
            'option "k_range" has no effect when k is given', 'Remove one of them.'),
        (job.k IS NOT NULL AND given ? 'k_by',
            'option "k_by" has no effect when k is given', 'Remove one of them.'),
        (given ->> 'k_by' = 'bic' AND own_traits -> 'has_likelihood' = 'false',
            format('%s has no likelihood, so k cannot be chosen by BIC', job.algorithm),
            format('Set "k_by" to "auto", or use %s.',
                (SELECT string_agg(name, ' or ' ORDER BY name) FROM algorithms WHERE traits -> 'has_likelihood' = 'true'))),
        (given #> '{k_range,0}' > given #> '{k_range,1}',
            'option "k_range" runs backwards', 'Give [lowest, highest].'),
        ((given #>> '{k_range,1}')::numeric - (given #>> '{k_range,0}')::numeric >= 200,
            'option "k_range" spans more than 200 values', 'Try a narrower range.'),
        ((given #>> '{size,0}')::numeric > (given #>> '{size,1}')::numeric OR given #> '{size,1}' = '0',
            format('no cluster can have the size %s', given -> 'size'),
            'Give [fewest, most], with null for no bound, such as [500, null].'),
        (NOT own_traits -> 'distances' ? distance,
            format('%s cannot use the %s distance', job.algorithm, distance),
            format('These algorithms can: %s.',
                (SELECT string_agg(name, ', ' ORDER BY name) FROM algorithms WHERE traits -> 'distances' ? distance))),
        (given ->> 'linkage' IN ('ward', 'centroid') AND distance <> 'euclidean',
            format('%s linkage cannot use the %s distance', given ->> 'linkage', distance),
            'These linkages can: single, complete, average.'),
        (distance IN ('haversine', 'precomputed')
                AND (given ? 'weights' OR given #> '{log,0}' IS NOT NULL
                    OR given ->> 'scale' <> 'none' OR given ->> 'missing' = 'impute'),
            format('the %s distance takes its features as they are', distance),
            'Remove the options "scale", "log" and "weights", and do not impute.'),
        (given ? 'reduce' AND distance IN ('haversine', 'gower', 'precomputed'),
            format('the %s distance cannot be measured between principal components', distance),
            'Remove the option "reduce", or use the euclidean or cosine distance.'),
        (given ->> 'missing' = 'pairwise' AND distance <> 'gower',
            'only the gower distance can leave a missing feature out', 'Set "missing" to "auto", "skip" or "impute".'),
        (distance = 'gower' AND given ->> 'scale' <> 'minmax',
            'the gower distance always scales by the range', 'Remove the option "scale".'),
        (distance = 'precomputed' AND (num_nonnulls(job.key, job.truth, job.labels) > 0 OR given ? 'describe'),
            'a table of pairs has no key, truth, labels or columns to describe',
            'Give only features: two key columns and a distance.'),
        (distance = 'precomputed' AND given ? 'row_weight',
            'a table of pairs has no row to give a weight to', 'Remove the option "row_weight".'),
        (NOT own_traits -> 'inits' ? CASE WHEN starts IS NULL THEN given ->> 'init' ELSE 'keys' END,
            format('%s cannot start that way', job.algorithm),
            format('Set "init" to one of: %s.', replace(btrim(own_traits ->> 'inits', '[]'), '"keys"', 'an array of keys'))),
        (jsonb_array_length(starts) <> job.k,
            format('option "init" has %s keys, but k = %s', jsonb_array_length(starts), job.k),
            'Give one key for each cluster.'),
        ((SELECT least(count(DISTINCT key), count(DISTINCT key #>> '{}')) < count(*) FROM jsonb_array_elements(starts) AS key),
            'option "init" repeats a key', 'Give a different key for each cluster.'),
        (units > 10000,
            format('a grid of %s units is over the limit of 10000', units), 'Give a smaller "grid".'),
        (units < job.k,
            format('a grid of %s units cannot hold %s clusters', units, job.k), 'Give a larger "grid".'),
        (given ->> 'topology' = 'hexagonal' AND given #> '{grid,2}' IS NOT NULL,
            'a hexagonal map has two dimensions', 'Give "grid" two sizes, or remove "topology".'),
        ((given ->> 'sample')::numeric < job.k,
            format('a sample of %s rows cannot hold %s clusters', given ->> 'sample', job.k), 'Raise the option "sample".'),
        (given ? 'sample' AND starts IS NOT NULL,
            'a sample may lack the keys of the option "init"', 'Remove one of the two options.'),
        (given ? 'group_by' AND starts IS NOT NULL,
            'the keys of the option "init" cannot start a fit for each group', 'Remove one of the two options.'),
        (given ? 'group_by' AND distance = 'precomputed',
            'a table of pairs cannot be grouped', 'Remove the option "group_by", and fit a view of each group''s pairs.'),
        (given ? 'publish' AND job.model IS NULL,
            'option "publish" has no effect without a model', 'Name a model, or remove the option.'),
        (given ? 'inherit' AND job.model IS NULL,
            'option "inherit" has no effect without a model', 'Name a model, or remove the option.'),
        (job.task = 'cut' AND (job.k IS NOT NULL) = (given ? 'height'),
            'a cut needs either k or height', 'Give one of them.'),
        (job.task = 'cut' AND num_nonnulls(job.features, job.key, job.algorithm, job.truth, job.model, job.labels) > 0,
            'a cut takes its columns and algorithm from the tree', 'Give only base_run, and k or a height.'),
        (job.task = 'score' AND num_nonnulls(job.features, job.algorithm, job.k, job.model, job.labels) > 0,
            'a scoring takes its features, algorithm and k from the model', 'Use dbcluster.score(model, source).'),
        (job.task = 'evaluate' AND num_nonnulls(job.algorithm, job.k, job.model) > 0,
            'labels made elsewhere take no algorithm, k or model', 'Leave those out.')
    ) AS checks (failed, cause, remedy)
    WHERE failed
    LIMIT 1;
    IF FOUND THEN
        RAISE '%', problem.cause USING ERRCODE = 'DC001', HINT = problem.remedy;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.with_checked_options(job dbcluster.jobs)
RETURNS dbcluster.jobs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    job.options := jsonb_strip_nulls(coalesce(job.options, '{}'));

    IF job.task = 'fit' THEN
        job.algorithm := lower(coalesce(job.algorithm, 'kmeans'));
        IF job.algorithm NOT IN (SELECT name FROM algorithms) THEN
            RAISE 'unknown algorithm "%"', job.algorithm USING ERRCODE = 'DC001',
                HINT = format('Use one of: %s.', (SELECT string_agg(name, ', ' ORDER BY name) FROM algorithms));
        END IF;
    END IF;
    PERFORM check_each_option(job.options, CASE job.task WHEN 'fit' THEN job.algorithm ELSE job.task END);
    IF jsonb_typeof(job.options -> 'init') = 'array' THEN
        job.k := coalesce(job.k, jsonb_array_length(job.options -> 'init'));
    END IF;
    PERFORM check_combination(job);
    RETURN job;
END
$$;
