"""With one worker, a small job passes one that is long or waits for a lock."""

import pytest

from tests.service.processes import until
from tests.service.service import open_service


@pytest.fixture(scope="module")
def served(own_server, tmp_path_factory):
    with open_service(*own_server, tmp_path_factory.mktemp("express")) as service:
        worker = service.worker("--memory-limit", "1200MB").ready()
        yield service
        worker.stop()


def status(service, job):
    return service.db.ann.job(job).status


def test_small_jobs_pass_a_long_one_and_a_large_one_waits(served):
    ann = served.db.ann
    long = served.held("fit")
    with ann.connection.transaction():
        large = served.submit()
        ann.execute("SELECT dbcluster_private.store_estimate(%s, 600)", large)
    for small in (served.submit(), served.submit(model="m")):
        served.assert_succeeds(small)
    assert (status(served, long), status(served, large)) == ("running", "queued")
    assert ann.column("SELECT current_job FROM dbcluster.workers WHERE is_busy") == [long]
    assert ann.job(long).seconds_left > 0
    ann.execute("SELECT dbcluster.cancel(%s)", large)
    served.release(long)
    served.assert_succeeds(long)
    assert ann.job(long).seconds_left is None
    served.assert_clean()


def test_a_small_job_passes_several_that_wait_for_locks(served):
    models, namer = ["first", "second"], served.db.connect("ann")
    for model in models:
        served.assert_succeeds(served.submit(model=model))
    with namer.connection.transaction():
        for model in models:
            namer.execute("SELECT dbcluster.name_segment(%s, 1, 'Loyal')", model)
        blocked = [served.submit(model=model) for model in models]
        served.assert_succeeds(served.submit())
        assert not [job for job in blocked if served.db.ann.job(job).errors]
    for job in blocked:
        served.assert_succeeds(job)
    served.assert_clean()


def test_both_lanes_share_the_memory_limit_and_the_long_job_comes_first(served):
    """Either job fits alone."""
    long = served.submit(at="fit", action="hold 600 MB")
    until((served.folder / f"{long}.held").exists)
    small = served.submit(at="fit", action="hold 600 MB")
    served.workers[0].says(f"job {small}: attempt 1 ended: 'it did not fit in memory")
    served.assert_succeeds(served.submit())
    assert (status(served, long), status(served, small)) == ("running", "queued")
    served.release(long)
    served.assert_succeeds(long)
    served.assert_succeeds(small)
    served.assert_clean()


def test_a_stop_hands_back_both_jobs(service):
    worker = service.worker()
    jobs = service.held("fit"), service.held("fit")
    assert len(service.db.ann.rows("SELECT * FROM dbcluster.workers")) == 1
    worker.stop()
    for job in map(service.db.ann.job, jobs):
        assert (job.status, job.attempts, job.seconds_left) == ("queued", 0, None)
