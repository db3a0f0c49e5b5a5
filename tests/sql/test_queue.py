"""Claims, leases and fencing, step by step."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

import pytest

from dbcluster.db import queue
from dbcluster.db.results import write as results
from dbcluster.pipeline import write as writing
from tests.service.service import PARTITION, POINTS, leftovers
from tests.support.session import Result

LEASE = timedelta(minutes=10)


@pytest.fixture(autouse=True)
def _points(ann):
    ann.execute(POINTS.format("points") + "; GRANT SELECT ON points TO PUBLIC")


def flood(user, n_jobs, model=None):
    query = """
        INSERT INTO dbcluster.jobs (source, k, model)
        SELECT 'points', 3, %s FROM generate_series(1, %s) RETURNING id
    """
    return user.column(query, model, n_jobs)


def call(db, function, *arguments):
    with db.engine.begin() as connection:
        return function(connection, *arguments)


def new_worker():
    return queue.WorkerInfo(uuid4(), "test", "", 1, 0, LEASE)


def expire(db):
    db.owner.execute("UPDATE dbcluster.jobs SET lease_until = now() WHERE status = 'running'")


def take_over(db):
    expire(db)
    call(db, queue.rescue_jobs, new_worker(), [])
    return db.claim()


def test_roles_take_turns_and_each_keeps_its_order(db):
    anns, bobs = flood(db.ann, 4), flood(db.bob, 2)
    order = [db.claim().id for _ in range(6)]
    assert {*order[:2]} == {anns[0], bobs[0]}
    assert {*order[2:4]} == {anns[1], bobs[1]}
    assert order[4:] == anns[2:]
    assert db.claim() is None


def test_a_models_fits_run_one_by_one_and_hold_up_nothing_else(db, ann):
    [first, second], [other] = flood(ann, 2, "m"), flood(ann, 1)
    running = db.claim()
    assert (running.id, db.claim().id, db.claim()) == (first, other, None)
    call(db, queue.end_attempt, running, "failed", "a cause")
    assert db.claim().id == second


def test_claims_at_once_never_share_a_job(db, ann):
    jobs = flood(ann, 60)
    with ThreadPoolExecutor(6) as pool:
        claimed = pool.map(lambda _: [job.id for job in iter(db.claim, None)], range(6))
        assert sorted(job for each in claimed for job in each) == jobs


def test_a_locked_job_is_passed_over(db, ann):
    first, second = flood(ann, 2)
    with ann.connection.transaction():
        ann.execute("SELECT dbcluster.cancel(%s)", first)
        assert db.claim().id == second


def test_only_an_expired_lease_is_taken_back_and_only_three_times(db, ann):
    [run_id] = flood(ann, 1)
    db.claim()
    call(db, queue.rescue_jobs, new_worker(), [])
    assert ann.job(run_id).status == "running"
    assert [take_over(db).attempts, take_over(db).attempts, take_over(db)] == [2, 3, None]
    assert ann.job(run_id).error.startswith("gave up after 3 attempts: the worker stopped")
    errors = ann.job(run_id).errors
    assert [(each["attempt"], each["error"][:18]) for each in errors] == [
        (attempt, "the worker stopped") for attempt in (1, 2, 3)
    ]
    assert not leftovers(db)


def test_a_release_is_free_however_often(db, ann):
    [run_id] = flood(ann, 1)
    for _ in range(5):
        assert call(db, queue.end_attempt, db.claim(), "released", "stopped")
    ann.finish(run_id)
    assert (ann.job(run_id).attempts, ann.job(run_id).error) == (1, None)


def test_a_stale_claim_can_do_nothing_to_the_next(db, ann):
    [run_id] = flood(ann, 1)
    stale, fresh = db.claim(), take_over(db)
    before = ann.job(run_id)
    assert not call(db, queue.renew_claim, stale, LEASE, "fit", 0.5)
    assert not call(db, queue.end_attempt, stale, "failed", "a cause")
    assert db.run(stale).outcome == "lost"
    assert ann.job(run_id) == before
    assert not db.owner.value("SELECT count(*) FROM dbcluster_private.keys")
    assert db.run(fresh).outcome == "succeeded"
    assert Result(ann, run_id).partition == PARTITION


def before_finishing(monkeypatch, interfere):
    """Once, between a job's keys and the rest of its run."""

    def finishing(*arguments):
        monkeypatch.undo()
        interfere()
        return results.finishing(*arguments)

    monkeypatch.setattr(writing, "finishing", finishing)


def test_a_claim_that_goes_stale_after_its_keys_publishes_nothing(db, ann, monkeypatch):
    [run_id] = flood(ann, 1, "m")
    before_finishing(monkeypatch, lambda: take_over(db))
    assert db.run(db.claim()).outcome == "lost"
    assert (ann.job(run_id).status, ann.job(run_id).attempts) == ("running", 2)
    assert not ann.rows("SELECT * FROM dbcluster.models")
    assert sorted(leftovers(db)) == ["chunks", "inputs"]


def test_keys_that_a_crash_undid_are_missed(db, ann, monkeypatch):
    [run_id] = flood(ann, 1)
    undo = "DELETE FROM dbcluster_private.keys; DELETE FROM dbcluster_private.key_blocks"
    before_finishing(monkeypatch, lambda: db.owner.execute(undo))
    assert ann.finish(run_id).partition == PARTITION
    assert ann.job(run_id).attempts == 2


def test_a_slow_commit_of_a_live_worker_is_not_cut_off(db, ann):
    flood(ann, 1)
    worker = new_worker()
    job = call(db, queue.claim, worker)
    call(db, queue.record_heartbeat, worker, True)
    expire(db)
    with queue.attempt_transaction(db.engine, job) as connection:
        queue.hold_claim(connection, job)
        assert call(db, queue.renew_claim, job, LEASE, "write", 0.9)
        assert call(db, queue.stale_attempts) == []
        call(db, queue.retire_worker, worker)
        assert call(db, queue.stale_attempts) == [queue.attempt_name(connection, job)]


def test_any_text_can_be_a_cause(db, ann):
    [run_id] = flood(ann, 1)
    call(db, queue.end_attempt, db.claim(), "failed", "é \0 \udc80 %s :id")
    assert ann.job(run_id).error == "é ? ? %s :id"


@pytest.mark.parametrize("model", ["m", pytest.param(None, marks=pytest.mark.long)])
def test_a_long_queue_does_not_make_a_claim_quadratic(db, ann, model):
    """Counts the rows that claims read, with and without statistics."""
    ann.execute("DELETE FROM points WHERE id > 3")
    n_jobs = len(flood(ann, 1000, model))
    read = """
        SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relnamespace = 'dbcluster'::regnamespace
    """
    for step in range(16):  # plans turn generic at their sixth use
        if step == 8:
            db.owner.execute("ANALYZE dbcluster.jobs")
        with db.owner.connection.transaction():
            before = db.owner.value(read)
            db.owner.execute("""
                SELECT dbcluster_private.claim_job(
                    dbcluster_private.next_job(NULL, '{}'), gen_random_uuid(), '1h', 3)
            """)
            assert 0 < db.owner.value(read) - before < 10 * n_jobs


def test_forget_reaches_the_errors_of_attempts(db, ann):
    ann.fit("points", k=3, model="m")
    [run_id] = flood(ann, 1, "m")
    call(db, queue.end_attempt, db.claim(), "failed", "row 77 is wrong")
    ann.execute("SELECT dbcluster.forget('m', 77)")
    assert "row 77" not in str(ann.job(run_id))
