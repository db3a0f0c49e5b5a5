-- Submitting, awaiting and cancelling jobs.

CREATE OR REPLACE FUNCTION dbcluster.submit(
    source text, features text[] DEFAULT NULL, key text DEFAULT NULL, algorithm text DEFAULT NULL,
    k integer DEFAULT NULL, truth text DEFAULT NULL, model text DEFAULT NULL, options jsonb DEFAULT NULL
) RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO dbcluster.jobs (source, features, key, algorithm, k, truth, model, options)
    VALUES (source, features, key, algorithm, k, truth, model, options)
    RETURNING id
$$;

CREATE OR REPLACE FUNCTION dbcluster.evaluate(
    source text, labels text, features text[] DEFAULT NULL, key text DEFAULT NULL,
    truth text DEFAULT NULL, options jsonb DEFAULT NULL
) RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO dbcluster.jobs (source, labels, features, key, truth, options)
    VALUES (source, coalesce(labels, ''), features, key, truth, options)
    RETURNING id
$$;

CREATE OR REPLACE FUNCTION dbcluster.cut(run_id bigint, k integer DEFAULT NULL, height float8 DEFAULT NULL)
RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO dbcluster.jobs (base_run, k, options)
    VALUES (coalesce(run_id, 0), k, pg_catalog.jsonb_build_object('height', height))
    RETURNING id
$$;

-- One look at a job for those who wait: its status once it has ended, and else NULL after a pause.
CREATE OR REPLACE FUNCTION dbcluster_private.poll_job(run_id bigint, began timestamptz, patience interval)
RETURNS text LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    job record;
BEGIN
    -- One statement, or a worker could finish the job and leave between the two looks.
    SELECT status, submitted_in = pg_current_xact_id_if_assigned() AS is_uncommitted,
        EXISTS (SELECT FROM workers WHERE alive_until > clock_timestamp()) AS has_worker
    INTO job FROM dbcluster.jobs WHERE id = run_id;
    IF NOT FOUND THEN
        RAISE 'you have no job %', run_id
            USING ERRCODE = 'DC002', HINT = 'See dbcluster.jobs for your jobs.';
    ELSIF job.status NOT IN ('queued', 'running') THEN
        RETURN job.status;
    ELSIF job.is_uncommitted THEN
        RAISE 'job % is not committed, so no worker can see it', run_id USING ERRCODE = 'DC003',
            HINT = 'Commit before you wait, or use CALL dbcluster.run(...), which does both.';
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE 'a % transaction would never see job % end', current_setting('transaction_isolation'), run_id
            USING ERRCODE = 'DC003', HINT = 'Wait in a READ COMMITTED transaction.';
    ELSIF NOT job.has_worker THEN
        RAISE 'no worker is alive to run job %', run_id USING ERRCODE = 'DC004',
            HINT = 'Start one with "dbcluster worker". The job stays in the queue.';
    ELSIF clock_timestamp() - began >= patience THEN
        RAISE 'job % is still % after %', run_id, job.status, patience USING ERRCODE = 'DC005',
            HINT = format('It goes on. Wait again, or stop it with dbcluster.cancel(%s).', run_id);
    END IF;
    -- Looks often at first, so that a short job isn't kept waiting.
    PERFORM pg_sleep(least(0.25, 0.004 + date_part('epoch', clock_timestamp() - began) / 100));
    RETURN NULL;
END
$$;

-- A timeout is an interval, or a number of seconds.
CREATE OR REPLACE FUNCTION dbcluster.wait(run_id bigint, timeout anycompatible DEFAULT NULL::interval)
RETURNS text LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    began constant timestamptz := clock_timestamp();
    status text;
BEGIN
    WHILE status IS NULL LOOP
        status := poll_job(run_id, began, timeout::text::interval);
    END LOOP;
    RETURN status;
END
$$;

-- Waits, and raises the job's error. A procedure that commits can have no SET clause.
CREATE OR REPLACE PROCEDURE dbcluster.finish(INOUT run_id bigint, timeout anycompatible DEFAULT NULL::interval)
LANGUAGE plpgsql AS $$
DECLARE
    began constant timestamptz := pg_catalog.clock_timestamp();
    status text;
BEGIN
    -- COMMIT always fails in a block with a handler, but its message tells whether it could work.
    BEGIN
        COMMIT;
    EXCEPTION WHEN invalid_transaction_termination THEN
        IF SQLERRM = 'invalid transaction termination' THEN
            RAISE 'this procedure commits, so it cannot run inside a transaction' USING ERRCODE = 'DC003',
                HINT = 'Turn autocommit on, or use dbcluster.submit(), COMMIT, then dbcluster.wait().';
        END IF;
    END;
    -- Each look has a transaction of its own, as one long one would hold back vacuum.
    WHILE status IS NULL LOOP
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        status := dbcluster_private.poll_job(run_id, began, timeout::text::interval);
    END LOOP;
    IF status = 'failed' THEN
        RAISE 'job % failed: %', run_id, (SELECT error FROM dbcluster.jobs WHERE id = run_id)
            USING ERRCODE = 'DC006';
    ELSIF status = 'cancelled' THEN
        RAISE 'job % was cancelled', run_id USING ERRCODE = 'DC006';
    END IF;
END
$$;

CREATE OR REPLACE PROCEDURE dbcluster.run(
    source text, features text[] DEFAULT NULL, key text DEFAULT NULL, algorithm text DEFAULT NULL,
    k integer DEFAULT NULL, truth text DEFAULT NULL, model text DEFAULT NULL, options jsonb DEFAULT NULL,
    timeout anycompatible DEFAULT NULL::interval, INOUT run_id bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    run_id := dbcluster.submit(source, features, key, algorithm, k, truth, model, options);
    CALL dbcluster.finish(run_id, timeout);
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.own_job(job_id bigint)
RETURNS dbcluster.jobs LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    job dbcluster.jobs;
BEGIN
    SELECT * INTO job FROM dbcluster.jobs WHERE id = job_id AND caller_acts_as(holder_id);
    IF NOT FOUND THEN
        RAISE 'you have no job %', job_id USING ERRCODE = 'DC002', HINT = 'See dbcluster.jobs for your jobs.';
    END IF;
    RETURN job;
END
$$;

-- False if the job had already ended.
CREATE OR REPLACE FUNCTION dbcluster.cancel(run_id bigint)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM own_job(run_id);
    UPDATE dbcluster.jobs
    SET status = 'cancelled', finished_at = clock_timestamp(), lease_until = NULL, seconds_left = NULL
    WHERE id = run_id AND status IN ('queued', 'running');
    RETURN FOUND;
END
$$;
