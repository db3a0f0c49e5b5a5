"""Submitting, waiting and cancelling, when the moment is wrong."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

import psycopg
import pytest

from dbcluster.db import queue
from tests.service.processes import until
from tests.service.service import PARTITION, POINTS, leftovers
from tests.support.session import Result

RUN = "CALL dbcluster.run('points', k => 3)"


@pytest.fixture(autouse=True)
def _points(ann):
    ann.execute(POINTS.format("points"))


@pytest.fixture
def idle_worker(db):
    """A worker that is alive, and works only when a test calls `db.work()`."""
    with db.engine.begin() as connection:
        worker = queue.WorkerInfo(uuid4(), "test", "", 1, 0, timedelta(minutes=10))
        queue.record_heartbeat(connection, worker, busy=False)


def statuses(user):
    return user.column("SELECT status FROM dbcluster.jobs ORDER BY id")


def run_while(db, meanwhile, setup="SELECT"):
    user = db.connect("ann")
    user.execute(setup)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(user.value, RUN)
        until(lambda: call.done() or statuses(db.ann))
        meanwhile()
    return call.result()


def test_a_submit_that_is_rolled_back_never_runs(db, ann):
    with ann.connection.transaction(force_rollback=True):
        ann.submit("points", k=3)
        assert db.claim() is None
    assert (statuses(ann), leftovers(db), db.claim()) == ([], [], None)


def test_a_submit_that_times_out_leaves_nothing(db, ann):
    ann.execute("""
        CREATE VIEW slow AS SELECT id, id * 1.0 AS x FROM generate_series(1, 200000) AS id
        WHERE CASE WHEN id = 200000 THEN pg_sleep(600) IS NOT NULL ELSE true END;
        SET statement_timeout = '500ms'
    """)
    assert "statement timeout" in ann.rejection("slow", k=3)
    ann.execute("RESET statement_timeout")
    assert (statuses(ann), leftovers(db)) == ([], [])


def test_with_no_worker_the_job_stays_queued_and_the_caller_is_told(db, ann):
    run_id = ann.submit("points", k=3)
    assert "no worker is alive" in ann.refusal("SELECT dbcluster.wait(%s)", run_id)
    assert "no worker is alive" in ann.refusal(RUN)
    assert statuses(ann) == ["queued", "queued"]
    db.work()
    assert ann.value("SELECT dbcluster.wait(%s)", run_id) == "succeeded"


def test_a_wait_ends_when_the_last_worker_dies(db, idle_worker):
    silence = "UPDATE dbcluster_private.workers SET alive_until = now()"
    with pytest.raises(psycopg.Error, match="no worker is alive"):
        run_while(db, lambda: db.owner.execute(silence))


@pytest.mark.parametrize("opening", ["BEGIN", "BEGIN; SAVEPOINT s"])
def test_waiting_for_an_uncommitted_job_is_refused(ann, idle_worker, opening):
    ann.execute(opening)
    assert "not committed" in ann.refusal("SELECT dbcluster.wait(%s)", ann.submit("points", k=3))


def test_submitting_and_waiting_in_one_statement_is_refused(ann, idle_worker):
    assert "not committed" in ann.refusal("SELECT dbcluster.wait(dbcluster.submit('points'))")
    assert statuses(ann) == []


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_a_wait_that_could_never_see_the_end_is_refused(ann, idle_worker, level):
    run_id = ann.submit("points", k=3)
    ann.execute(f"BEGIN ISOLATION LEVEL {level}")
    assert "READ COMMITTED" in ann.refusal("SELECT dbcluster.wait(%s)", run_id)


@pytest.mark.parametrize("statements", [f"BEGIN; {RUN}", f"SELECT 1; {RUN}"])
def test_run_inside_a_transaction_is_refused(db, ann, idle_worker, statements):
    assert "cannot run inside a transaction" in ann.refusal(statements)
    ann.connection.rollback()
    assert (statuses(ann), leftovers(db)) == ([], [])


@pytest.mark.parametrize("level", ["read committed", "serializable"])
def test_run_commits_waits_and_gives_the_run(db, ann, idle_worker, level):
    run_id = run_while(db, db.work, f"SET default_transaction_isolation = '{level}'")
    assert Result(ann, run_id).partition == PARTITION


def test_run_raises_the_jobs_error(db, idle_worker):
    def fail():
        job = db.claim()
        with db.engine.begin() as connection:
            queue.end_attempt(connection, job, "failed", "100% its own fault")

    with pytest.raises(psycopg.Error, match="job 1 failed: 100% its own fault"):
        run_while(db, fail)


def test_run_says_that_its_job_was_cancelled(db, ann, idle_worker):
    with pytest.raises(psycopg.Error, match="job 1 was cancelled"):
        run_while(db, lambda: ann.execute("SELECT dbcluster.cancel(1)"))
    assert not leftovers(db)
    assert ann.value("SELECT dbcluster.wait(1)") == "cancelled"
    assert not ann.value("SELECT dbcluster.cancel(1)")


def test_a_timeout_ends_the_wait_and_not_the_job(ann, idle_worker):
    told = ann.refusal("CALL dbcluster.run('points', timeout => '20ms')")
    assert "job 1 is still queued" in told
    assert "still queued" in ann.refusal("SELECT dbcluster.wait(1, '0')")
    assert statuses(ann) == ["queued"]


@pytest.mark.parametrize("function", ["wait", "cancel"])
@pytest.mark.parametrize("run_id", [7, None])
def test_an_unknown_job(ann, function, run_id):
    assert "you have no job" in ann.refusal(f"SELECT dbcluster.{function}(%s)", run_id)


@pytest.mark.usefixtures("idle_worker")
@pytest.mark.parametrize("timeout", ["0.01", "0", "'0.01'", "'10 ms'", "interval '10 ms'"])
def test_a_timeout_is_an_interval_or_seconds(ann, timeout):
    run_id = ann.submit("points", k=3)
    for query in (
        f"SELECT dbcluster.wait({run_id}, {timeout})",
        f"CALL dbcluster.finish({run_id}, timeout => {timeout})",
        f"CALL dbcluster.run('points', k => 3, timeout => {timeout})",
    ):
        assert "is still queued after 00:00:00" in ann.refusal(query)
    ann.work()
    assert ann.value("SELECT dbcluster.wait(%s, NULL)", run_id) == "succeeded"


@pytest.mark.parametrize("call", [RUN, "CALL dbcluster.finish(dbcluster.submit('points', k => 3))"])
def test_a_waiting_procedure_does_not_hold_back_vacuum(db, ann, idle_worker, call):
    user = db.connect("ann")
    oldest_seen = "SELECT backend_xmin::text::bigint FROM pg_stat_activity WHERE pid = %s"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(user.value, call)
        until(lambda: waiting.done() or statuses(ann))
        try:
            later = ann.value("SELECT pg_current_xact_id()::xid::text::bigint")
            pid = user.connection.info.backend_pid
            until(lambda: (ann.value(oldest_seen, pid) or 0) > later, 30)
        finally:
            db.work()
    assert waiting.result() == 1
