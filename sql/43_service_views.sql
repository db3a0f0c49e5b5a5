-- The state of the service.

CREATE OR REPLACE VIEW dbcluster.workers WITH (security_invoker) AS
SELECT w.worker_id, w.name, w.alive_until > clock_timestamp() AS is_alive, w.last_heartbeat,
    w.busy AS is_busy, j.id AS current_job, w.started_at, w.threads, w.memory_limit, w.source_role
FROM dbcluster_private.workers w
LEFT JOIN LATERAL (  -- Small jobs may be running beside it.
    SELECT id FROM dbcluster.jobs WHERE worker_id = w.worker_id AND status = 'running' ORDER BY started_at LIMIT 1
) AS j ON true;

-- Totals over every role's jobs, which tell nothing about any one of them.
CREATE OR REPLACE FUNCTION dbcluster_private.queue_totals()
RETURNS TABLE (status text, jobs bigint, mean_wait_seconds float8, mean_run_seconds float8)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT status, count(id),
        avg(date_part('epoch', coalesce(started_at, finished_at, now()) - created_at)),
        avg(date_part('epoch', coalesce(finished_at, now()) - started_at)) FILTER (WHERE status <> 'queued')
    FROM unnest('{queued, running, succeeded, failed, cancelled}'::text[]) AS _ (status)
    LEFT JOIN (
        SELECT * FROM dbcluster.jobs WHERE finished_at IS NULL OR finished_at > now() - interval '1 day'
    ) AS recent USING (status)
    GROUP BY status
$$;

CREATE OR REPLACE VIEW dbcluster.queue WITH (security_invoker) AS
SELECT status, jobs, mean_wait_seconds, mean_run_seconds FROM dbcluster_private.queue_totals();

CREATE OR REPLACE VIEW dbcluster.options WITH (security_invoker) AS
SELECT name AS option, schema ->> 'description' AS meaning, schema ->> 'expects' AS expects,
    schema ->> 'default' AS default_value, translate(schema ->> 'users', '[]"', '') AS applies_to
FROM dbcluster_private.options;
