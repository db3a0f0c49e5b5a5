-- A promotion makes an exploratory run a model's version. It is a fit that has a `base_run` in place
-- of an input: the worker copies that run's results, and reads no source.

CREATE OR REPLACE FUNCTION dbcluster_private.is_promotion(job dbcluster.jobs)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN job.task = 'fit' AND job.base_run IS NOT NULL;

-- Its rows were numbered as they were read, so a number means nothing outside the run and its cuts.
CREATE OR REPLACE FUNCTION dbcluster_private.has_no_key(run dbcluster_private.runs)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN run.key IS NULL AND run.options ->> 'distance' IS DISTINCT FROM 'precomputed';

-- Whether the run has what scoring and drift need. Distributions come and go with its anchors, and a
-- run on given distances needs neither.
CREATE OR REPLACE FUNCTION dbcluster_private.has_version_tables(run dbcluster_private.runs)
RETURNS boolean LANGUAGE sql STABLE
RETURN run.settings IS NOT NULL AND (run.options ->> 'distance' = 'precomputed'
    OR EXISTS (SELECT FROM dbcluster_private.distributions WHERE run_id = run.run_id));

CREATE OR REPLACE FUNCTION dbcluster_private.check_promotion(job dbcluster.jobs, base dbcluster_private.runs)
RETURNS void LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    problem record;
BEGIN
    IF base.run_id IS NULL THEN
        RAISE 'you have no finished run % to promote', job.base_run
            USING ERRCODE = 'DC002', HINT = 'See dbcluster.runs for your runs.';
    END IF;
    SELECT cause, remedy INTO problem
    FROM (VALUES
        (num_nonnulls(job.features, job.key, job.algorithm, job.k, job.truth, job.labels) > 0
                OR job.options - 'publish' <> '{}',
            'a promotion takes its columns and settings from the run', 'Give only the run, the model and the option "publish".'),
        (base.model IS NOT NULL,
            format('run %s already belongs to model "%s"', base.run_id, base.model),
            'Promote a run that has no model. To go back to a version, use dbcluster.publish().'),
        (base.task = 'evaluate',
            format('run %s evaluated labels that were made elsewhere, so it cannot label new rows', base.run_id),
            'Promote a fit or a cut.'),
        (has_no_key(base),
            format('run %s has no key, and a model needs one to know each row again', base.run_id),
            'Give the source a unique column, and cluster it again.'),
        (NOT has_version_tables(base),
            format('run %s lacks what a model scores by: an earlier release stored it, or forget() removed that', base.run_id),
            'Submit it again, and promote the new run.')
    ) AS checks (failed, cause, remedy)
    WHERE failed
    LIMIT 1;
    IF FOUND THEN
        RAISE '%', problem.cause USING ERRCODE = 'DC001', HINT = problem.remedy;
    END IF;
    PERFORM check_each_option(job.options, base.algorithm);
END
$$;

-- The job becomes the request of the fit that the run comes from, as cuts and refits read that.
CREATE OR REPLACE FUNCTION dbcluster_private.as_promotion(job dbcluster.jobs)
RETURNS dbcluster.jobs LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    base runs;
BEGIN
    SELECT * INTO base FROM runs WHERE run_id = job.base_run AND acts_as(holder_id);
    job.options := jsonb_strip_nulls(coalesce(job.options, '{}'));
    PERFORM check_promotion(job, base);
    SELECT source, key, truth, columns, asked INTO job.source, job.key, job.truth, job.columns, job.asked
    FROM dbcluster.jobs WHERE id = base.run_id;
    PERFORM spelling_for(job, base.key_spelling);
    job.algorithm := base.algorithm;
    job.features := names_in(base.settings -> 'features');
    job.k := base.settings ->> 'k';
    job.options := (options_to_inherit(base.options, base.algorithm) - 'read') || job.options;
    RETURN job;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster.promote(run_id bigint, model text, options jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO dbcluster.jobs (base_run, model, options)
    VALUES (coalesce(run_id, 0), coalesce(model, ''), options)
    RETURNING id
$$;
