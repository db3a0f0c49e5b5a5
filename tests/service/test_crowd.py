"""Many jobs, several workers, and kills at random."""

import random
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.service.processes import until
from tests.service.service import N_ROWS

N_JOBS = 1000


@pytest.mark.long
def test_no_job_is_lost_or_published_twice(service):
    owner, rng = service.db.owner, random.Random(0)
    for user in (service.db.ann, service.db.bob):
        user.execute(f"""
            INSERT INTO dbcluster.jobs (source, k, model)
            SELECT 'points', 3, CASE WHEN i % 4 = 0 THEN current_user || i % 5 END
            FROM generate_series(1, {N_JOBS // 2}) AS i
        """)

    def start():
        return service.worker("--lease-seconds", "5")

    def wait_for(n_jobs):
        until(lambda: owner.value("SELECT count(finished_at) FROM dbcluster.jobs") >= n_jobs)

    workers = [start() for _ in range(4)]
    for n_jobs in sorted(rng.sample(range(10, N_JOBS - 20), 30)):
        wait_for(n_jobs)
        index = rng.randrange(len(workers))
        if rng.random() < 0.5:
            for child in workers[index].children():
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        else:
            workers[index].process.kill()
            workers[index].exit_code()
            workers[index] = start()
    wait_for(N_JOBS)

    jobs = owner.rows("SELECT * FROM dbcluster.jobs")
    succeeded = sorted(job.id for job in jobs if job.status == "succeeded")
    unlucky = [job for job in jobs if job.status == "failed" and job.attempts == 3]
    assert len(succeeded) + len(unlucky) == N_JOBS
    assert len(unlucky) <= 30 // 3
    assert any(job.attempts > 1 for job in jobs)
    assert owner.column("SELECT run_id FROM publications ORDER BY 1") == succeeded
    groups = owner.rows("""
        SELECT run_id, count(*) AS size FROM dbcluster.assignments
        GROUP BY run_id, cluster, key_int % 3
    """)
    assert Counter(groups) == {(job, N_ROWS // 3): 3 for job in succeeded}
    for versions in owner.column("""
        SELECT array_agg(version ORDER BY run_id) FROM dbcluster.runs
        WHERE model IS NOT NULL GROUP BY model
    """):
        assert versions == list(range(1, len(versions) + 1))
    service.assert_clean()
