"""Jobs that always crash, hang or swell."""

import pytest

from tests.service.processes import until


def test_a_job_that_always_crashes_fails_after_three_attempts(service):
    job, after = service.submit(at="read", action="crash"), service.submit()
    assert service.worker("--once").exit_code() == 0
    error = service.failure(job, attempts=3)
    assert error.startswith("gave up after 3 attempts: the compute process died")
    service.assert_succeeds(after)
    service.assert_clean()


def test_a_job_that_hangs_fails_at_the_time_limit(service):
    job = service.submit(at="read", action="hang")
    worker = service.worker("--time-limit", "1")
    assert "limit of 1 s" in service.failure(job)
    # A job that must succeed cannot be given so short a limit on a busy machine.
    after = service.submit(at="read", action="raise")
    assert service.ended(after).attempts == 1
    worker.stop()
    service.assert_clean()


def test_a_job_that_swells_fails_at_the_memory_limit(service):
    job, after = service.submit(at="prepare", action="swell"), service.submit()
    assert service.worker("--once", "--memory-limit", "1GB").exit_code() == 0
    assert "outgrew the worker's memory limit of 1.0 GB" in service.failure(job)
    assert service.db.ann.job(job).phase == "prepare"
    service.assert_succeeds(after)
    service.assert_clean()


@pytest.mark.long
def test_a_job_that_always_kills_its_worker_fails_after_three_attempts(service):
    job = service.submit(at="fit", action="sleep")
    for attempt in (1, 2, 3):
        worker = service.worker("--lease-seconds", "2").says(f"attempt {attempt}")
        until(lambda: service.db.ann.job(job).phase == "fit")
        worker.process.kill()
        worker.exit_code()
    service.worker()
    assert "the worker stopped answering" in service.failure(job, attempts=3)
    service.assert_moves_on()


@pytest.mark.long
def test_a_child_that_keeps_the_gil_dies_with_its_parent(service):
    job = service.submit(at="fit", action="hang")
    worker = service.worker()
    until(lambda: service.db.ann.job(job).phase == "fit")
    worker.process.kill()
    until(lambda: not worker.group(), 20)


def test_the_number_of_attempts_is_the_workers_to_set(service):
    job = service.submit(at="read", action="crash")
    assert service.worker("--once", "--max-attempts", "1").exit_code() == 0
    assert service.failure(job).startswith("gave up after 1 attempt: the compute process died")
