-- How long a job will take. A worker lets small jobs pass a long one by it, and the submitter of a
-- long one is told at once. It is rough, and for two cores.

-- By the first of the algorithm's `fit_times` that applies: see FitTime in algorithms.py.
CREATE OR REPLACE FUNCTION dbcluster_private.fit_seconds(job dbcluster.jobs, n_rows float8, n_columns float8)
RETURNS float8 LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    WITH defaults AS (SELECT jsonb_object_agg(name, schema -> 'default') AS options FROM options)
    SELECT seconds * (n_rows / 1e5) ^ row_power * (n_columns / 10) ^ column_power * (k / 10) ^ k_power
        * (n_units / 400) ^ unit_power
        * (1 + (n_ks - 1) * (1 - (traits ->> 'shared_work')::float8))
        * (given ->> 'restarts')::float8 * (1 + (given ->> 'stability')::float8)
    FROM traits(job.algorithm),
        LATERAL (SELECT defaults.options || job.options FROM defaults) AS _ (given),
        LATERAL (SELECT (given #>> '{k_range, 0}')::float8, (given #>> '{k_range, 1}')::float8) AS k_range (low, high),
        LATERAL (
            SELECT coalesce(job.k, (low + high) / 2, 10) AS k,
                CASE WHEN job.k IS NULL AND traits @> '{"takes_k": true, "finds_k": false}' THEN coalesce(high - low + 1, 10) ELSE 1 END AS n_ks
        ) AS tried,
        LATERAL (
            SELECT coalesce((given #>> '{grid, 0}')::float8 * (given #>> '{grid, 1}')::float8, 400)
                * coalesce((given #>> '{grid, 2}')::float8, 1)
        ) AS map (n_units),
        ROWS FROM (
            jsonb_to_recordset(traits -> 'fit_times') AS (
                seconds float8, row_power float8, column_power float8, k_power float8, unit_power float8,
                options jsonb, max_columns float8)
        ) WITH ORDINALITY AS fit_time
    WHERE given @> fit_time.options AND n_columns <= coalesce(max_columns, n_columns)
    ORDER BY ordinality
    LIMIT 1
$$;

-- The rows and columns of a job's input. A vector counts as its length.
CREATE OR REPLACE FUNCTION dbcluster_private.input_size(job dbcluster.jobs, OUT n_rows float8, OUT n_columns float8)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    input inputs;
    plan json;
BEGIN
    SELECT * INTO input FROM inputs WHERE job_id = CASE job.task WHEN 'cut' THEN job.base_run ELSE job.id END;
    n_rows := input.n_rows;
    IF n_rows IS NULL AND input.source_name IS NOT NULL THEN  -- A direct read has only the planner's guess.
        EXECUTE format('EXPLAIN (FORMAT JSON) SELECT FROM %I.%I', input.source_schema, input.source_name) INTO plan;
        n_rows := plan #>> '{0, Plan, Plan Rows}';
    END IF;

    SELECT greatest(1, sum(
        CASE WHEN slot ->> 'channel' <> 'vectors' THEN 1 ELSE coalesce(
            nullif(greatest(atttypmod, 0), 0),  -- as in vector(384)
            (SELECT octet_length(vectors[1][1]) / 8 FROM chunks WHERE job_id = input.job_id AND chunk = 0),
            100)
        END))
    INTO n_columns
    FROM jsonb_array_elements(input.layout) AS slot
    LEFT JOIN (pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace)
        ON (nspname, relname, attname) = (input.source_schema, input.source_name, slot ->> 'name')
        AND slot ->> 'kind' <> 'array'
    WHERE slot ->> 'role' IN ('feature', 'candidate');
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.rough_duration(seconds float8)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN seconds < 90 THEN 'a minute'
    WHEN seconds < 90 * 60 THEN round(seconds / 60) || ' minutes'
    WHEN seconds < 48 * 3600 THEN round(seconds / 3600) || ' hours'
    ELSE round(seconds / 86400) || ' days'
END;

-- A submitter may not update their job.
CREATE OR REPLACE FUNCTION dbcluster_private.store_estimate(job_id bigint, seconds float8)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE dbcluster.jobs SET expected_seconds = least(seconds, 1e12) WHERE id = job_id AND is_being_submitted(id);
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.estimate_job()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    n_rows float8;
    n_columns float8;
    seconds float8;
    n_groups constant float8 := coalesce((NEW.asked ->> 'rough_group_count')::float8,
        (SELECT greatest(count(*), 1) FROM groups WHERE run_id = NEW.base_run));
    fitting float8 := 0;
    quick_sample integer;
    remedy text := format('To stop it, call dbcluster.cancel(%s).', NEW.id);
BEGIN
    IF is_promotion(NEW) THEN  -- Its time goes into storing keys and anchors.
        PERFORM store_estimate(NEW.id, 0.05 + 5e-6 * r.n_rows) FROM runs r WHERE run_id = NEW.base_run;
        RETURN NULL;
    END IF;
    SELECT * INTO n_rows, n_columns FROM input_size(NEW);
    seconds := 0.05 + n_rows * (0.7e-6 + 0.03e-6 * n_columns);  -- to read, measure and write
    -- What each group costs, however small it is.
    seconds := seconds + (n_groups - 1) * CASE WHEN NEW.task = 'fit' AND NEW.k IS NULL THEN 0.01 ELSE 0.0015 END;
    IF NEW.options ->> 'distance' = 'precomputed' THEN
        n_rows := sqrt(2 * n_rows);  -- The input's rows are pairs.
    END IF;
    IF NEW.options ->> 'silhouette' = 'exact' THEN
        seconds := seconds + 1.7e-11 * n_rows ^ 2 / n_groups * greatest(n_columns, 8);
    END IF;
    IF NEW.task = 'fit' THEN
        fitting := n_groups * fit_seconds(NEW, least(n_rows / n_groups, (NEW.options ->> 'sample')::float8), n_columns);
    END IF;
    seconds := seconds + coalesce(fitting, 0);
    PERFORM store_estimate(NEW.id, seconds);

    IF seconds >= 60 THEN
        SELECT max(size) INTO quick_sample FROM unnest('{5000, 10000, 20000, 50000, 100000}'::int[]) AS size
        WHERE fitting > seconds / 2 AND (traits(NEW.algorithm) ->> 'samples')::boolean
          AND size < n_rows / n_groups AND (size = 5000 OR n_groups * fit_seconds(NEW, size, n_columns) <= 10);
        IF quick_sample IS NOT NULL THEN
            remedy := format('It is far quicker with the option "sample": %s, which fits on that many rows '
                'and labels the others by nearness. %s', quick_sample, remedy);
        END IF;
        RAISE WARNING 'job % will take roughly %, on % rows',
            NEW.id, rough_duration(seconds), to_char(n_rows, 'FM999,999,999,999,999') USING HINT = remedy;
    END IF;
    RETURN NULL;
END
$$;

-- Triggers fire in the order of their names, so this one finds the input that `capture` stored.
CREATE OR REPLACE TRIGGER estimate AFTER INSERT ON dbcluster.jobs
FOR EACH ROW EXECUTE FUNCTION dbcluster_private.estimate_job();
