-- Every role's jobs that are open or ended in the last day.
SELECT status, jobs, mean_wait_seconds, mean_run_seconds FROM dbcluster.queue
