"""One worker's ordinary life, beside users who change their minds."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.processes import until
from tests.service.service import PHASES, POINTS, WRITES, open_service


@pytest.fixture(scope="module")
def served(own_server, tmp_path_factory):
    with open_service(*own_server, tmp_path_factory.mktemp("life")) as service:
        worker = service.worker("--source-url", service.db.url("ann")).ready()
        yield service
        worker.stop()


def test_jobs_and_workers_show_how_far_the_work_is(served):
    ann, progress = served.db.ann, []
    for phase in PHASES:
        job = served.held(phase)
        until(lambda job=job, phase=phase: ann.job(job).phase == phase)
        progress.append(ann.job(job).progress)
        [worker] = ann.rows("SELECT * FROM dbcluster.workers")
        assert (worker.is_alive, worker.is_busy, worker.current_job) == (True, True, job)
        assert worker.name.endswith(f":{served.workers[0].process.pid}")
        served.release(job)
        served.assert_succeeds(job)
    assert [*progress, 1] == sorted({*progress, ann.job(job).progress})
    until(lambda: not ann.value("SELECT is_busy FROM dbcluster.workers"))
    served.workers[0].says(f"job {job}: kmeans on 'points' for '{ann.role}', attempt 1")
    served.workers[0].says(f"job {job}: succeeded in")


def test_bad_input_fails_at_once_and_the_same_child_goes_on(served):
    child = served.workers[0].child
    served.db.ann.load('"gaps\nERROR forged"', x=[1.0, None, 3.0, 4.0])
    assert "missing" in served.failure(served.submit('"gaps\nERROR forged"', missing="error"))
    served.assert_moves_on()
    assert served.workers[0].child == child
    assert "\nERROR forged" not in served.workers[0].log


def test_a_bug_fails_its_job_and_is_logged(served):
    error = served.failure(served.submit(at="fit", action="raise"))
    assert error.startswith("internal error (ZeroDivisionError)")
    served.workers[0].says("ZeroDivisionError: a bug")
    served.assert_moves_on()


def test_cancel_stops_a_fit_that_would_never_end(served):
    job = served.submit(at="fit", action="hang")
    until(lambda: served.db.ann.job(job).phase == "fit")
    child = served.workers[0].child
    assert served.db.ann.value("SELECT dbcluster.cancel(%s)", job)
    until(lambda: not child.is_running(), 30)
    served.workers[0].says(f"job {job}: now cancelled")
    served.assert_moves_on()


@pytest.mark.long
def test_cancel_ends_a_direct_read_on_the_server_too(served):
    served.db.ann.execute(POINTS.format("locked"))
    job = served.held("read", "locked", read="direct")
    locker = served.db.connect("ann")
    with locker.connection.transaction():
        locker.execute("LOCK locked")
        served.release(job)
        until(lambda: "relation" in served.backends())
        served.db.ann.execute("SELECT dbcluster.cancel(%s)", job)
        until(lambda: not served.backends(), 20)  # sooner than the read would give up
    served.assert_moves_on()


def test_a_flood_does_not_starve_another_role(served):
    first = served.held("fit")
    flood = [served.submit() for _ in range(5)]
    single = served.db.bob.submit("points", k=3)
    served.release(first)
    assert served.db.bob.value("SELECT dbcluster.wait(%s)", single) == "succeeded"
    assert served.db.bob.job(single).started_at < min(served.ended(j).started_at for j in flood)


def race(served, job, function):
    """Call the function while the job is held, and let the job go once it ends or must wait."""
    user = served.db.connect("ann")
    user.execute("SET application_name = 'racer'")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(user.value, f"SELECT dbcluster.{function}(%s)", job)
        until(lambda: call.done() or "transactionid" in served.backends("racer"))
        served.release(job)
    return call.result()


@pytest.mark.parametrize("point", WRITES)
@pytest.mark.parametrize("kind", ["version", "direct tree"])
def test_cancel_either_beats_publication_or_says_that_it_did_not(served, point, kind):
    request = {"model": "m"} if kind == "version" else {"algorithm": "divisive", "read": "direct"}
    # A direct tree takes the job's row sooner, to store its input.
    is_too_late = point == "commit" or (point, kind) == ("results", "direct tree")
    job = served.held(point, **request)
    assert race(served, job, "cancel") != is_too_late
    if is_too_late:
        served.assert_succeeds(job)
    else:
        assert served.ended(job).status == "cancelled"
    served.assert_moves_on()


@pytest.mark.parametrize("point", WRITES)
def test_a_job_deleted_while_it_is_written_leaves_nothing(served, point):
    job = served.held(point)
    race(served, job, "delete_run")
    assert not served.db.ann.rows("SELECT * FROM dbcluster.jobs WHERE id = %s", job)
    served.assert_moves_on()


@pytest.mark.long
def test_cancels_and_deletes_at_random_moments(served):
    ann, rng = served.db.ann, random.Random(0)
    timed = served.ended(served.submit())
    seconds = (timed.finished_at - timed.started_at).total_seconds()
    for _ in range(150):
        job = served.submit(model=rng.choice([None, "raced"]), read="snapshot")
        until(lambda job=job: ann.job(job).started_at)
        time.sleep(rng.uniform(0, 1.5 * seconds))
        if not ann.job(job).model and rng.random() < 0.5:
            ann.execute("SELECT dbcluster.delete_run(%s)", job)
        elif ann.value("SELECT dbcluster.cancel(%s)", job):
            assert ann.job(job).status == "cancelled"
        else:
            served.assert_succeeds(job)
    served.assert_moves_on()


def test_a_cancel_that_is_rolled_back_costs_nothing(served):
    job, user = served.held("fit"), served.db.connect("ann")
    heartbeat = "SELECT last_heartbeat FROM dbcluster.workers"
    with user.connection.transaction(force_rollback=True):
        user.execute("SELECT dbcluster.cancel(%s)", job)
        locked_at = user.value("SELECT clock_timestamp()")
        until(lambda: user.value(heartbeat) > locked_at, 30)
    served.release(job)
    served.assert_succeeds(job)


@pytest.mark.long
def test_a_cancel_that_is_never_committed_does_not_stop_the_queue(served):
    job, user = served.held("write"), served.db.connect("ann")
    with user.connection.transaction():
        user.execute("SELECT dbcluster.cancel(%s)", job)
        served.release(job)
        served.assert_succeeds(served.submit())
    served.assert_moves_on()


CHANGES = {
    "dropped": "DROP TABLE {}",
    "renamed": "ALTER TABLE {0} RENAME TO {0}_new",
    "narrowed": "ALTER TABLE {} DROP y",
    "retyped": "ALTER TABLE {} ALTER y TYPE text",
    "emptied": "TRUNCATE {}",
}


@pytest.mark.parametrize("read", ["snapshot", "direct"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_source_that_changes_after_submit(served, change, read):
    table = f"{change}_{read}"
    served.db.ann.execute(POINTS.format(table))
    job = served.held("read", table, read=read)
    served.db.ann.execute(CHANGES[change].format(table))
    served.release(job)
    if read == "snapshot":
        served.assert_succeeds(job)
    else:
        assert ("no rows" if change == "emptied" else "dropped or changed") in served.failure(job)
    served.assert_clean()
