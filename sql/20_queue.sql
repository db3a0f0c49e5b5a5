-- Every statement that a worker runs on the queue. db/queue.py calls them by these names.
--
-- A worker claims a job for a lease, and renews the claim while it works. Each claim raises the
-- job's token, and each write names the token, so a worker that has lost its claim changes nothing.

CREATE OR REPLACE FUNCTION dbcluster_private.announce_job()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    NOTIFY dbcluster_jobs;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER announce AFTER INSERT OR UPDATE OF status ON dbcluster.jobs
FOR EACH ROW WHEN (NEW.status IN ('queued', 'cancelled'))
EXECUTE FUNCTION dbcluster_private.announce_job();

-- Only a tree keeps its input, for later cuts.
CREATE OR REPLACE FUNCTION dbcluster_private.drop_input()
RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM nodes WHERE run_id = NEW.id) THEN
        DELETE FROM chunks WHERE job_id = NEW.id;
        DELETE FROM inputs WHERE job_id = NEW.id;
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER drop_input AFTER UPDATE OF status ON dbcluster.jobs
FOR EACH ROW WHEN (NEW.finished_at IS NOT NULL) EXECUTE FUNCTION dbcluster_private.drop_input();

CREATE OR REPLACE FUNCTION dbcluster_private.record_heartbeat(
    worker uuid, worker_name text, login name, n_threads integer, n_bytes bigint, lease interval, is_busy boolean
) RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    INSERT INTO workers (worker_id, name, source_role, threads, memory_limit, busy, last_heartbeat, alive_until)
    VALUES (worker, worker_name, login, n_threads, n_bytes, is_busy, now(), now() + lease)
    ON CONFLICT (worker_id) DO UPDATE SET busy = is_busy, last_heartbeat = now(), alive_until = now() + lease
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.retire_worker(worker uuid)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    DELETE FROM workers WHERE worker_id = worker
$$;

-- Locks the job that should run next. Roles take turns, and a model's fits run in order, as do its
-- scorings. With `most_seconds`, only jobs that are expected to end within it count.
CREATE OR REPLACE FUNCTION dbcluster_private.next_job(most_seconds float8, passed_over bigint[])
RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    submitter name;
    job_id bigint;
BEGIN
    FOR submitter IN
        SELECT owner
        FROM (SELECT DISTINCT owner FROM dbcluster.jobs WHERE status = 'queued') AS waiting
        ORDER BY (SELECT max(started_at) FROM dbcluster.jobs WHERE owner = waiting.owner) NULLS FIRST
    LOOP
        SELECT id INTO job_id FROM dbcluster.jobs AS next
        WHERE status = 'queued' AND owner = submitter AND id <> ALL (passed_over)
          AND (most_seconds IS NULL OR expected_seconds <= most_seconds)
          AND NOT EXISTS (
              SELECT FROM dbcluster.jobs AS earlier
              WHERE earlier.status IN ('queued', 'running') AND earlier.model = next.model
                AND earlier.id < next.id AND earlier.task = next.task AND inherits(next.holder_id, earlier.holder_id))
        ORDER BY id LIMIT 1
        FOR NO KEY UPDATE SKIP LOCKED;
        EXIT WHEN FOUND;
    END LOOP;
    RETURN job_id;
END
$$;

-- Starts an attempt at the job that next_job() locked.
CREATE OR REPLACE FUNCTION dbcluster_private.claim_job(job_id bigint, worker uuid, lease interval, most_attempts integer)
RETURNS dbcluster.jobs LANGUAGE sql SET search_path FROM CURRENT AS $$
    UPDATE dbcluster.jobs
    SET status = 'running', phase = 'read', progress = 0, seconds_left = expected_seconds,
        attempts = attempts + 1, max_attempts = most_attempts, started_at = clock_timestamp(),
        worker_id = worker, token = token + 1, lease_until = clock_timestamp() + lease
    WHERE id = job_id
    RETURNING *
$$;

-- An element of jobs.errors.
CREATE OR REPLACE FUNCTION dbcluster_private.attempt_error(attempt integer, cause text)
RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('attempt', attempt, 'at', clock_timestamp(), 'error', cause);

-- Ends the job that next_job() locked, where claiming it raised an error.
CREATE OR REPLACE FUNCTION dbcluster_private.fail_unclaimed_job(job_id bigint, cause text)
RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    UPDATE dbcluster.jobs
    SET status = 'failed', attempts = attempts + 1, error = cause,
        errors = errors || attempt_error(attempts + 1, cause), finished_at = clock_timestamp()
    WHERE id = job_id
$$;

-- Extends the lease and shows how far the job is. False if the claim is lost.
CREATE OR REPLACE FUNCTION dbcluster_private.renew_claim(
    job_id bigint, claim_token integer, lease interval, new_phase text, new_progress float8, new_seconds_left float8
) RETURNS boolean LANGUAGE sql SET search_path FROM CURRENT AS $$
    -- A locked row is passed over, as the worker's heartbeat must not wait for it.
    UPDATE dbcluster.jobs
    SET lease_until = clock_timestamp() + lease, phase = new_phase, progress = new_progress,
        seconds_left = new_seconds_left
    WHERE id = (
        SELECT id FROM dbcluster.jobs WHERE id = job_id AND token = claim_token AND status = 'running'
        FOR NO KEY UPDATE SKIP LOCKED);

    SELECT EXISTS (SELECT FROM dbcluster.jobs WHERE id = job_id AND token = claim_token AND status = 'running')
$$;

-- Keeps the job from moving on until this transaction ends. NULL if the claim is lost.
CREATE OR REPLACE FUNCTION dbcluster_private.hold_claim(job_id bigint, claim_token integer)
RETURNS boolean LANGUAGE sql SET search_path FROM CURRENT AS $$
    UPDATE dbcluster.jobs SET token = token WHERE id = job_id AND token = claim_token AND status = 'running'
    RETURNING true
$$;

-- Ends an attempt. False if the claim is lost. The outcome is succeeded, failed, lost (the job is
-- tried again while it has attempts left) or released (tried again at no cost).
CREATE OR REPLACE FUNCTION dbcluster_private.end_attempt(job_id bigint, claim_token integer, outcome text, cause text)
RETURNS boolean LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    job dbcluster.jobs;
BEGIN
    SELECT * INTO job FROM dbcluster.jobs
    WHERE id = job_id AND token = claim_token AND status = 'running'
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF outcome IN ('failed', 'lost') THEN
        job.errors := job.errors || attempt_error(job.attempts, cause);
    END IF;
    IF outcome = 'lost' AND job.attempts >= job.max_attempts THEN
        outcome := 'failed';
        cause := format('gave up after %s attempt%s: %s', job.attempts, CASE WHEN job.attempts > 1 THEN 's' END, cause);
    END IF;

    IF outcome IN ('lost', 'released') THEN
        UPDATE dbcluster.jobs
        SET status = 'queued', phase = NULL, progress = 0, seconds_left = NULL, error = cause,
            errors = job.errors, worker_id = NULL, lease_until = NULL,
            attempts = attempts - (outcome = 'released')::int
        WHERE id = job_id;
    ELSE
        UPDATE dbcluster.jobs
        SET status = outcome, error = cause, errors = job.errors, finished_at = clock_timestamp(),
            lease_until = NULL, seconds_left = NULL,
            phase = CASE outcome WHEN 'failed' THEN phase END,
            progress = CASE outcome WHEN 'failed' THEN progress ELSE 1 END
        WHERE id = job_id;
    END IF;
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION dbcluster_private.job_status(job_id bigint)
RETURNS text LANGUAGE sql STABLE
RETURN coalesce((SELECT status FROM dbcluster.jobs WHERE id = job_id), 'deleted');

-- Takes back the jobs that nobody is working on: those whose lease has run out, and those that
-- this worker claimed without hearing so, as when the commit's acknowledgement was lost.
CREATE OR REPLACE FUNCTION dbcluster_private.rescue_jobs(worker uuid, known_claims bigint[])
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    job record;
BEGIN
    PERFORM follow_roles();
    FOR job IN
        SELECT id, token, lease_until <= clock_timestamp() AS has_expired FROM dbcluster.jobs
        WHERE status = 'running'
          AND (lease_until <= clock_timestamp() OR worker_id = worker AND id <> ALL (known_claims))
        FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        BEGIN
            IF job.has_expired THEN
                PERFORM end_attempt(job.id, job.token, 'lost', 'the worker stopped answering. Check its log.');
            ELSE
                PERFORM end_attempt(job.id, job.token, 'released', NULL);
            END IF;
        EXCEPTION WHEN OTHERS THEN  -- It must not hold up the other jobs. The next call tries again.
            RAISE WARNING 'job % cannot be taken back: %', job.id, SQLERRM;
        END;
    END LOOP;

    DELETE FROM workers WHERE alive_until < clock_timestamp() - interval '1 hour';
END
$$;

-- The application_name of an attempt's transactions.
CREATE OR REPLACE FUNCTION dbcluster_private.attempt_name(job_id bigint, claim_token integer)
RETURNS text LANGUAGE sql STABLE
RETURN format('dbcluster job %s/%s', job_id, claim_token);

-- The names of open transactions whose attempt is over, or whose worker has gone silent.
CREATE OR REPLACE FUNCTION dbcluster_private.stale_attempts()
RETURNS SETOF text LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    -- Found first, so that the next statement sees the claim behind each of them.
    names constant text[] := ARRAY(
        SELECT application_name FROM pg_stat_activity
        WHERE datname = current_database() AND application_name ~ '^dbcluster job [0-9]+/[0-9]+$');
BEGIN
    RETURN QUERY
    SELECT unnest(names)
    EXCEPT
    SELECT attempt_name(id, token) FROM dbcluster.jobs LEFT JOIN workers USING (worker_id)
    WHERE status = 'running' AND greatest(lease_until, alive_until) > clock_timestamp();
END
$$;

-- Whether the attempt has been waiting for a lock for over a second.
CREATE OR REPLACE FUNCTION dbcluster_private.is_blocked(job_id bigint, claim_token integer)
RETURNS boolean LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT EXISTS (
        SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE datname = current_database() AND application_name = attempt_name(job_id, claim_token)
          AND waitstart < clock_timestamp() - interval '1 second')
$$;
