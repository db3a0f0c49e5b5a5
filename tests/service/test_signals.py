"""Workers that are killed, frozen and stopped."""

import signal

import pytest

from tests.service.processes import until
from tests.service.service import every_point

SHORT_LEASE = "--lease-seconds", "2"


@every_point(quick=["results"])
def test_a_killed_workers_job_goes_to_another(service, point):
    victim = service.worker(*SHORT_LEASE)
    job = service.held(point)
    victim.process.kill()
    assert victim.exit_code() == -signal.SIGKILL
    service.worker()
    service.assert_succeeds(job, attempts=2)
    service.assert_moves_on()


@every_point(quick=["commit"])
def test_a_killed_child_is_replaced(service, point):
    worker = service.worker()
    job = service.held(point)
    worker.child.kill()
    service.assert_succeeds(job, attempts=2)
    assert "the compute process died (Killed" in worker.log
    service.assert_moves_on()


@every_point(quick=["commit"])
def test_a_frozen_worker_loses_its_locks_and_its_late_writes(service, point):
    frozen = service.worker(*SHORT_LEASE)
    job = service.held(point, model="m")
    frozen.signal_all(signal.SIGSTOP)
    service.release(job)  # the statement ends, and its transaction stays open
    other = service.worker()
    service.assert_succeeds(job, attempts=2)
    other.stop()

    # The child wakes first, so that it tries to write before its parent can stop it.
    frozen.child.resume()
    until(lambda: list(service.folder.glob(f"{job}.1.*")))
    assert not (service.folder / f"{job}.1.succeeded").exists()
    frozen.signal_all(signal.SIGCONT)
    service.assert_moves_on()
    service.assert_succeeds(job, attempts=2)
    assert service.db.ann.column("SELECT version FROM dbcluster.runs WHERE model = 'm'") == [1]


@pytest.mark.long
def test_a_worker_frozen_in_its_heartbeat_does_not_keep_the_jobs_row(service):
    frozen = service.worker(*SHORT_LEASE)
    job = service.held("fit")
    service.db.owner.execute("""
        CREATE TRIGGER heartbeat AFTER UPDATE OF progress ON dbcluster.jobs
        FOR EACH ROW EXECUTE FUNCTION gate('heartbeat');
        INSERT INTO gates VALUES ('dbcluster', 'heartbeat', 'hold');
    """)
    until(lambda: "PgSleep" in service.backends("dbcluster"))
    frozen.signal_all(signal.SIGSTOP)
    service.db.owner.execute("DELETE FROM gates")
    service.worker()
    service.assert_succeeds(job, attempts=2)
    service.assert_moves_on()


@pytest.mark.long
def test_a_frozen_direct_read_lets_go_of_the_users_table(service):
    as_ann = "--source-url", service.db.url("ann")
    frozen = service.worker(*SHORT_LEASE, *as_ann).ready()
    locker = service.db.connect("ann")
    job = service.held("read", read="direct")
    with locker.connection.transaction():
        locker.execute("LOCK points")
        service.release(job)
        until(lambda: "relation" in service.backends())
        frozen.signal_all(signal.SIGSTOP)
    service.worker(*as_ann)
    service.assert_succeeds(job, attempts=2)
    locker.execute("SET lock_timeout = '1min'; ALTER TABLE points ADD note text")
    service.assert_moves_on()


@every_point(quick=["results"])
def test_sigterm_requeues_at_no_cost(service, point):
    worker = service.worker()
    job = service.held(point)
    worker.stop()
    row = service.db.ann.job(job)
    assert (row.status, row.attempts, row.phase, row.progress) == ("queued", 0, None, 0)
    assert not service.db.ann.rows("SELECT * FROM dbcluster.workers")
    assert not service.db.owner.value("SELECT count(*) FROM dbcluster_private.keys")
    assert service.worker("--once").exit_code() == 0
    service.assert_succeeds(job, attempts=1)
    service.assert_clean()


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_is_a_clean_stop(service, number):
    worker = service.worker()
    job = service.held("fit")
    worker.signal_all(number)
    assert worker.exit_code() == 0
    row = service.db.ann.job(job)
    assert (row.status, row.attempts) == ("queued", 0)
    assert "Traceback" not in worker.log


@pytest.mark.long
def test_a_child_that_dies_between_jobs_costs_no_job_anything(service):
    worker = service.worker().ready()
    worker.child.kill()
    worker.says("the compute process died")
    service.assert_moves_on()
