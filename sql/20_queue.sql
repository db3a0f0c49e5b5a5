-- The queue's side of a job. Only workers call these functions.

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

-- Roles take turns, and a model's fits run in order, as do its scorings.
CREATE OR REPLACE FUNCTION dbcluster_private.claim_job(worker uuid, lease interval)
RETURNS SETOF dbcluster.jobs LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    submitter name;
BEGIN
    -- A worker asks only when it is idle, so it never heard of any claim that it holds.
    PERFORM end_attempt(id, token, 'released', NULL)
    FROM (
        SELECT id, token FROM dbcluster.jobs WHERE status = 'running' AND worker_id = worker
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS unheard;

    FOR submitter IN
        SELECT owner
        FROM (SELECT DISTINCT owner FROM dbcluster.jobs WHERE status = 'queued') AS waiting
        ORDER BY (SELECT max(started_at) FROM dbcluster.jobs WHERE owner = waiting.owner) NULLS FIRST
    LOOP
        RETURN QUERY
        UPDATE dbcluster.jobs
        SET status = 'running', phase = 'read', progress = 0, attempts = attempts + 1,
            started_at = clock_timestamp(), worker_id = worker, token = token + 1,
            lease_until = clock_timestamp() + lease
        WHERE id = (
            SELECT id FROM dbcluster.jobs AS next
            WHERE status = 'queued' AND owner = submitter AND NOT EXISTS (
                SELECT FROM dbcluster.jobs AS earlier
                WHERE earlier.status IN ('queued', 'running') AND earlier.model = next.model
                  AND earlier.id < next.id AND earlier.task = next.task AND earlier.owner = next.owner)
            ORDER BY id LIMIT 1
            FOR NO KEY UPDATE SKIP LOCKED)
        RETURNING *;
        EXIT WHEN FOUND;
    END LOOP;
END
$$;

-- Ends an attempt, unless the job has moved on since the claim that `claim_token` stands for.
-- The outcome is succeeded, failed, lost (tried again, up to three times) or released (at no cost).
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
    ELSIF outcome = 'lost' AND job.attempts >= 3 THEN
        outcome := 'failed';
        cause := format('gave up after %s attempts: %s', job.attempts, cause);
    END IF;

    IF outcome IN ('lost', 'released') THEN
        UPDATE dbcluster.jobs
        SET status = 'queued', phase = NULL, progress = 0, error = cause, worker_id = NULL,
            lease_until = NULL, attempts = attempts - (outcome = 'released')::int
        WHERE id = job_id;
    ELSE
        UPDATE dbcluster.jobs
        SET status = outcome, error = cause, finished_at = clock_timestamp(), lease_until = NULL,
            phase = CASE outcome WHEN 'failed' THEN phase END,
            progress = CASE outcome WHEN 'failed' THEN progress ELSE 1 END
        WHERE id = job_id;
    END IF;
    RETURN true;
END
$$;

-- The application_name of an attempt's transactions.
CREATE OR REPLACE FUNCTION dbcluster_private.attempt_name(job_id bigint, claim_token integer)
RETURNS text LANGUAGE sql STABLE
RETURN format('dbcluster job %s/%s', job_id, claim_token);

-- Takes jobs back from workers that stopped answering.
CREATE OR REPLACE FUNCTION dbcluster_private.rescue_jobs()
RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM follow_roles();
    PERFORM end_attempt(id, token, 'lost', 'the worker stopped answering. Check its log.')
    FROM (
        SELECT id, token FROM dbcluster.jobs
        WHERE status = 'running' AND lease_until <= clock_timestamp()
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS expired;

    DELETE FROM workers WHERE alive_until < clock_timestamp() - interval '1 hour';
END
$$;
