-- The workers seen in the last hour.
SELECT name, CASE WHEN NOT is_alive THEN 'silent' WHEN is_busy THEN 'busy' ELSE 'idle' END AS state,
    last_heartbeat, started_at, threads, pg_size_pretty(memory_limit) AS memory_limit
FROM dbcluster.workers
