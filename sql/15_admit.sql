-- Every job row passes through here before it is stored, as the role that inserts it.

CREATE OR REPLACE FUNCTION dbcluster_private.as_cut(job dbcluster.jobs)
RETURNS dbcluster.jobs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    base runs;
BEGIN
    SELECT * INTO base FROM runs WHERE run_id = job.base_run AND acts_as(holder_id);
    IF base.task = 'cut' THEN
        SELECT * INTO base FROM runs WHERE run_id = base.base_run AND acts_as(holder_id);
    END IF;
    IF base.run_id IS NULL THEN
        RAISE 'you have no finished run % to cut', job.base_run
            USING ERRCODE = 'DC002', HINT = 'See dbcluster.runs for your runs.';
    ELSIF NOT EXISTS (SELECT FROM nodes WHERE run_id = base.run_id) THEN
        RAISE 'run % has no tree to cut', job.base_run
            USING ERRCODE = 'DC001', HINT = 'Cut a run of agglomerative or divisive.';
    ELSIF NOT EXISTS (SELECT FROM inputs WHERE job_id = base.run_id) THEN
        RAISE 'run % cannot be cut, as it was promoted or forget() removed its input', job.base_run
            USING ERRCODE = 'DC001', HINT = 'Fit the tree again.';
    ELSIF job.k > base.n_fitted THEN
        RAISE 'k = % is out of range: the tree has % rows', job.k, base.n_fitted
            USING ERRCODE = 'DC001', HINT = 'Give a smaller k.';
    END IF;
    job.base_run := base.run_id;
    SELECT source, features, key, base.algorithm, truth, columns, (asked - 'k') || (job.asked - 'options')
    INTO job.source, job.features, job.key, job.algorithm, job.truth, job.columns, job.asked
    FROM dbcluster.jobs WHERE id = base.run_id;
    RETURN job;
END
$$;

-- Models' names are unique across roles, so this looks past row security.
CREATE OR REPLACE FUNCTION dbcluster_private.is_model_name_taken(model_name text)
RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT
RETURN EXISTS (SELECT FROM dbcluster_private.models WHERE model = model_name);

CREATE OR REPLACE FUNCTION dbcluster_private.with_checked_request(job dbcluster.jobs, source regclass, user_path text)
RETURNS dbcluster.jobs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    job := with_checked_options(job);
    IF job.task = 'cut' THEN
        RETURN as_cut(job);
    ELSIF job.task = 'score' THEN
        job := as_score(job, source);
    END IF;
    IF job.options ->> 'read' = 'direct' THEN
        PERFORM check_direct(job.owner, source,
            ARRAY(SELECT source_role FROM workers WHERE alive_until > clock_timestamp()));
    END IF;
    job := with_chosen_columns(job, source, user_path);
    job.asked := jsonb_strip_nulls(job.asked || jsonb_build_object(
        'key_spelling', spelling_for(job, key_spelling(source, job.key)), 'key_types', key_types(source, job.key)));
    PERFORM check_columns(job, source);
    IF job.task = 'fit' AND job.options ? 'group_by' THEN
        job.asked['rough_group_count'] := to_jsonb(rough_group_count(job, source, user_path));
    END IF;
    RETURN job;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.admitted(job dbcluster.jobs, source regclass, user_path text)
RETURNS dbcluster.jobs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    origin text;
    hint text;
BEGIN
    IF (job.task, job.owner, job.status, job.attempts) <> ('fit', current_user, 'queued', 0) THEN
        RAISE 'a job''s task, owner, status and attempts cannot be set by hand'
            USING ERRCODE = 'insufficient_privilege', HINT = 'Leave those columns out.';
    ELSIF jsonb_typeof(job.options) <> 'object' OR octet_length(job.options::text) > 1000000 THEN
        RAISE 'options must be a JSON object of at most 1 MB'
            USING ERRCODE = 'DC001', HINT = 'For example: ''{"seed": 7}''.';
    ELSIF length(job.model) NOT BETWEEN 1 AND 200 THEN
        RAISE 'a model''s name has 1 to 200 characters' USING ERRCODE = 'DC001', HINT = 'Choose another name.';
    ELSIF job.features IS NOT NULL AND names_in(job.options -> 'exclude') <> '{}' THEN
        RAISE 'option "exclude" has no effect when the features are named'
            USING ERRCODE = 'DC001', HINT = 'Remove one of them.';
    END IF;
    job.asked := jsonb_strip_nulls(jsonb_build_object('features', job.features, 'key', job.key,
        'algorithm', job.algorithm, 'k', job.k, 'options', without_row_keys(job.options)));
    job.task := CASE
        WHEN job.base_run IS NOT NULL AND source IS NULL AND job.model IS NOT NULL THEN 'fit'  -- a promotion
        WHEN job.base_run IS NOT NULL AND source IS NULL THEN 'cut'
        WHEN job.base_run IS NOT NULL THEN 'score'
        WHEN job.labels IS NOT NULL THEN 'evaluate'
        ELSE 'fit'
    END;

    IF job.task = 'fit' AND is_model_name_taken(job.model)
        AND NOT EXISTS (SELECT FROM models WHERE model = job.model AND acts_as(owner_id))
    THEN
        RAISE 'model "%" belongs to another role', job.model
            USING ERRCODE = 'insufficient_privilege', HINT = 'Choose another name.';
    ELSIF is_promotion(job) THEN
        RETURN as_promotion(job);
    ELSIF job.task = 'fit' AND job.model IS NOT NULL AND job.options -> 'inherit' IS DISTINCT FROM 'false' THEN
        SELECT base.origin INTO origin FROM settings_to_inherit(job.model) AS base;
    END IF;
    IF origin IS NULL THEN
        RETURN with_checked_request(job, source, user_path);
    END IF;

    -- The cause of an error may be a setting that the call never gave.
    BEGIN
        RETURN with_checked_request(as_refit(job, source), source, user_path);
    EXCEPTION WHEN SQLSTATE 'DC001' OR undefined_column THEN
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        RAISE '%', SQLERRM USING ERRCODE = SQLSTATE, HINT = format(
            '%s This refit inherits the settings of %s; the option "inherit": false starts afresh.', hint, origin);
    END;
END
$$;

-- With no SET clause, so that the source's name means what it does to the submitter.
CREATE OR REPLACE FUNCTION dbcluster_private.admit_job()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RETURN dbcluster_private.admitted(
        NEW,
        CASE WHEN NEW.source IS NOT NULL OR NEW.base_run IS NULL THEN dbcluster_private.find_source(NEW.source) END,
        pg_catalog.current_setting('search_path'));
END
$$;

CREATE OR REPLACE TRIGGER admit BEFORE INSERT ON dbcluster.jobs
FOR EACH ROW EXECUTE FUNCTION dbcluster_private.admit_job();

-- The capture runs with its submitter's rights, so a submitter can write this row too. The layout
-- and settings are therefore filled in here, and what is left to forge is checked by the worker.
CREATE OR REPLACE FUNCTION dbcluster_private.admit_input()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    job dbcluster.jobs;
    source constant regclass := (
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = NEW.source_schema AND relname = NEW.source_name);
BEGIN
    SELECT * INTO job FROM dbcluster.jobs WHERE id = NEW.job_id;
    IF is_promotion(job) AND job.status = 'running' THEN
        RETURN NEW;  -- The worker copies a tree's input, whose source may be gone.
    END IF;
    PERFORM check_source(source, NEW.source_name);
    PERFORM check_columns(job, source);
    NEW.layout := input_layout(job, source);
    NEW.settings := session_settings();
    RETURN NEW;
END
$$;

CREATE OR REPLACE TRIGGER admit BEFORE INSERT ON dbcluster_private.inputs
FOR EACH ROW EXECUTE FUNCTION dbcluster_private.admit_input();
