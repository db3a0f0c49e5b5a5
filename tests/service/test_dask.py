import gc
import logging
import os
import signal
import socket
import threading
from functools import partial

import pytest
from dask import config
from distributed import Client, LocalCluster
from psycopg.conninfo import make_conninfo
from threadpoolctl import threadpool_info, threadpool_limits

from dbcluster.pipeline import fit
from dbcluster.pipeline import job as pipeline
from dbcluster.runtime.dask import cluster as dask_cluster
from dbcluster.runtime.dask.task import Task
from dbcluster.service.background import background_worker
from tests.service import scale_cases
from tests.service.processes import until
from tests.service.scale_cases import REQUESTS, TABLE
from tests.support.session import Result

# Two processes that each compiled a kernel may order its sums differently.
differences = partial(scale_cases.differences, rounding=1e-6)

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


@pytest.fixture(scope="module")
def dask():
    """Two workers, each a process that is started again if it dies."""
    # Else the cluster retires a worker that it finds down again 15 s after a kill.
    patience = config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patience, LocalCluster(n_workers=2, **LOOPBACK) as local, Client(local) as client:
        yield client


@pytest.fixture(scope="module")
def database(cluster):
    with cluster.database() as database:
        database.owner.execute(TABLE)
        yield database


@pytest.fixture
def both(database, dask):
    """Does the work on Dask, then on one machine."""

    def run(work):
        database.connections.dask_address = dask.scheduler.address
        try:
            spread = work(database.owner)
        finally:
            database.connections.dask_address = None
        return spread, work(database.owner)

    return run


@pytest.mark.parametrize("asked", REQUESTS)
def test_a_fit_equals_one_workers(both, asked):
    assert differences(*both(lambda owner: owner.fit("big", **asked))) == {}


def test_a_promoted_run_drifts_as_one_workers(both, database, monkeypatch):
    monkeypatch.setattr("dbcluster.pipeline.tables.versions._EXPLORATORY_ROWS", 20_000)
    owner, scorings = database.owner, []
    for run in both(lambda owner: owner.fit("big", k=4)):
        owner.finish(owner.value("SELECT dbcluster.promote(%s, %s)", run.id, f"m{run.id}"))
        scorings.append(owner.score(f"m{run.id}", "big"))
    spread, alone = (
        each.values("drift", "psi", "kind, feature, segment_id, psi") for each in scorings
    )
    assert spread == alone
    assert 0 < max(filter(None, spread)) < 0.01


def test_rows_that_a_counter_keys_are_known_again_off_dask(both, database):
    owner = database.owner
    owner.execute("CREATE VIEW counted AS SELECT id AS index, a FROM big")
    for run in both(lambda owner: owner.fit("counted", k=3, model="counted")):
        assert (run.run.key, "renumbered_rows" in run.warnings) == ("index", False)


def test_a_small_table_equals_one_workers(both, database):
    database.owner.execute("CREATE VIEW small AS SELECT * FROM big WHERE id <= 300")
    assert differences(*both(lambda owner: owner.fit("small", k=3))) == {}
    database.owner.fit("small", k=3, model="small")
    assert differences(*both(lambda owner: owner.score("small", "small"))) == {}


def test_a_start_that_empties_a_cluster(both, database):
    database.owner.execute("CREATE VIEW few AS SELECT id, id % 9 AS x FROM big")
    spread, alone = both(lambda owner: owner.fit("few", init=[1, 10, 19], read="direct"))
    assert spread.run.k == 3
    assert differences(spread, alone) == {}


@pytest.mark.parametrize("asked", [{"k": 4}, {"algorithm": "dbscan", "sample": 2000}])
def test_a_scoring_equals_one_workers(both, database, asked):
    model = str(asked)
    database.owner.fit("big", features=["a", "b", "kind"], model=model, **asked)
    assert differences(*both(lambda owner: owner.score(model, "big"))) == {}


def test_the_exact_silhouette_equals_one_workers(both, database):
    database.owner.execute("CREATE VIEW part AS SELECT * FROM big WHERE id <= 22000")
    asked = {"labels": "kind", "features": ["a", "c"], "silhouette": "exact"}
    spread, alone = both(lambda owner: owner.evaluate("part", **asked))
    assert {row.method for row in spread.view("metrics") if row.metric == "dunn"} == {"exact"}
    assert spread.metrics == pytest.approx(alone.metrics, rel=1e-12)
    found, expected = ([row.silhouette for row in run.assignments] for run in (spread, alone))
    assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("module", "step"), [(fit, "_solve"), (pipeline, "write")])
def test_killing_a_dask_worker_changes_nothing(both, dask, monkeypatch, module, step):
    original, killed = getattr(module, step), []

    def after_a_kill(*arguments):
        if not killed:
            dask.wait_for_workers(2)
            held = dask.has_what()
            killed.append(dask.run(os.getpid)[max(held, key=lambda worker: len(held[worker]))])
            os.kill(killed[0], signal.SIGKILL)
        return original(*arguments)

    monkeypatch.setattr(module, step, after_a_kill)
    asked = {"features": ["a", "b", "c"], "k": 6, "read": "direct"}
    assert differences(*both(lambda owner: owner.fit("big", **asked))) == {}
    assert killed


@pytest.fixture
def losing_every_shard(dask, monkeypatch):
    """The first fit's Dask workers are replaced just before it starts."""
    solve = fit._solve

    def after_a_restart(*arguments):
        monkeypatch.setattr(fit, "_solve", solve)
        dask.wait_for_workers(2)
        doomed = dask.run(os.getpid)
        for pid in doomed.values():
            os.kill(pid, signal.SIGKILL)
        until(lambda: not set(doomed) & set(dask.nthreads()))
        return solve(*arguments)

    monkeypatch.setattr(fit, "_solve", after_a_restart)


def test_a_view_may_come_in_another_order_when_it_is_read_again(both, database, losing_every_shard):
    database.owner.execute("""
        CREATE VIEW restless AS
        SELECT id, a, kind, embedding FROM big ORDER BY md5(id::text || extract(epoch FROM now()))
    """)
    assert differences(*both(lambda owner: owner.fit("restless", k=3, read="direct"))) == {}


@pytest.mark.parametrize(
    "view",
    [
        "SELECT id, a FROM big WHERE md5(id::text || extract(epoch FROM now())) < '8'",
        "SELECT id, a + extract(epoch FROM now()) AS age FROM big",
        "SELECT id, a, kind || now() AS kind FROM big",
    ],
)
def test_a_job_starts_again_if_a_view_has_changed_when_it_is_read_again(
    database, dask, monkeypatch, losing_every_shard, view
):
    database.owner.execute(f"DROP VIEW IF EXISTS recent; CREATE VIEW recent AS {view}")
    monkeypatch.setattr(database.connections, "dask_address", dask.scheduler.address)
    columns = [each.name for each in database.owner.execute(f"{view} LIMIT 0").description]
    run = database.owner.fit("recent", features=columns[1:], k=3, read="direct")
    [first] = database.owner.job(run.id).errors
    assert "had other rows" in first["error"]


def test_batches_with_no_rows_or_no_vectors(both, database):
    database.owner.execute("""
        CREATE TABLE patchy AS
        SELECT id, CASE WHEN id > 30000 THEN embedding END AS embedding FROM big ORDER BY id;
        DELETE FROM patchy WHERE id < 20000;
    """)
    assert differences(*both(lambda owner: owner.fit("patchy", k=3, read="direct"))) == {}


def test_bad_input_is_named_and_no_password_is_logged(both, database, dask, caplog):
    database.owner.execute("CREATE VIEW holed AS SELECT nullif(id, 7) AS id, a FROM big")
    with caplog.at_level(logging.DEBUG):
        spread, alone = both(lambda owner: owner.failure("holed", key="id", k=2, read="direct"))
    assert spread == alone
    transitions = dask.run_on_scheduler(lambda dask_scheduler: str(dask_scheduler.transition_log))
    logs = f"{dask.get_worker_logs()} {dask.get_scheduler_logs()} {transitions} {caplog.text}"
    assert "Compute Failed" in logs
    assert database.cluster.password not in logs


def test_a_real_worker_has_dask_read(database, dask, tmp_path):
    owner = database.owner
    flags = "--dask", dask.scheduler.address
    with background_worker(database.url("owner"), *flags, log=tmp_path / "log"):
        before = dask.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        job = owner.submit("big", features=["a", "c"], k=5)
        owner.execute("CALL dbcluster.finish(%s)", job)
    assert dask.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
    assert differences(Result(owner, job), owner.fit("big", features=["a", "c"], k=5)) == {}


@pytest.fixture
def leaves_no_client():
    """A client left to the garbage collector can deadlock with the start of the next."""

    def loops():
        return {each for each in threading.enumerate() if each.name == "IO loop"}

    before = loops()
    gc.disable()
    yield
    left = loops() - before
    gc.enable()
    assert not left


@pytest.mark.usefixtures("leaves_no_client")
def test_an_unreachable_scheduler_fails_the_job(database, monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(database.connections, "dask_address", address)
        assert f"{address} cannot be reached" in database.owner.failure("big", k=2)


@pytest.mark.usefixtures("leaves_no_client")
@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "ftp://127.0.0.1:1", "127.0.0.1"])
def test_a_malformed_address_fails_the_job(database, monkeypatch, address):
    monkeypatch.setattr(database.connections, "dask_address", address)
    assert "--dask address cannot be used" in database.owner.failure("big", k=2)


def test_a_dask_worker_that_cannot_reach_the_database_says_so(db, dask, tmp_path):
    db.connections.dask_address = dask.scheduler.address
    db.connections.urls[db.engine] = make_conninfo(db.url("owner"), host=str(tmp_path))
    db.owner.submit(db.owner.load("points", [1, 2, 3]), k=2)
    ended = db.run(db.claim())
    assert ended.outcome == "lost"  # it may be an outage, so the job is tried again
    assert "a Dask worker has no connection" in ended.cause
    assert db.cluster.password not in ended.cause


def test_a_scheduler_without_workers_fails_the_job(database, monkeypatch):
    monkeypatch.setattr(dask_cluster, "NO_WORKER_SECONDS", 0.5)
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        monkeypatch.setattr(database.connections, "dask_address", empty.scheduler_address)
        assert "has had no worker" in database.owner.failure("big", k=2)


def test_a_scheduler_that_stops_fails_the_job(database, monkeypatch):
    with LocalCluster(n_workers=1, **LOOPBACK) as doomed:
        solve = fit._solve
        monkeypatch.setattr(fit, "_solve", lambda *given: doomed.close() or solve(*given))
        monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 2)
        monkeypatch.setattr(database.connections, "dask_address", doomed.scheduler_address)
        assert "cannot be reached" in database.owner.failure("big", k=2)


def test_tasks_run_with_one_blas_thread(dask):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    dask.run(lambda: threadpool_limits(2, user_api="blas") and None)
    assert dask.submit(Task(blas_threads, lambda value: NotImplemented)).result() == {1}
