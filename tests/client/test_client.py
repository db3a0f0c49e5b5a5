"""Connecting, views, functions, errors and waiting."""

import os
import signal
import subprocess
import sys
import threading

import psycopg
import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict

import dbcluster
from dbcluster.client.views import View
from tests.support.database import announced

X = [0.1, 0.2, 0.3, 5.1, 5.2, 9.5]


@pytest.fixture
def table(ann):
    return ann.load("t", x=X)


def test_each_way_to_connect(db, client, table, monkeypatch):
    run = client.run(table, k=2)
    settings = conninfo_to_dict(db.url("ann"))
    url = sqlalchemy.URL.create("postgresql+psycopg2", query=settings)
    engine = sqlalchemy.create_engine(url.set(drivername="postgresql+psycopg"))
    monkeypatch.setenv("DBCLUSTER_URL", db.url("ann"))
    for where in (None, url, url.render_as_string(False), engine):
        with dbcluster.connect(where) as other:
            assert other.get_run(run.id).clusters.equals(run.clusters)
    engine.dispose()


def test_a_borrowed_engine_keeps_its_own_ways(db, ann, client):
    ann.execute("CREATE TABLE t AS SELECT 1 AS id, 2.5 AS x")
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(db.url("ann"), options="-c DateStyle=German"),
        isolation_level="AUTOCOMMIT",
        pool_size=1,
    )
    borrowed = dbcluster.connect(engine)
    assert borrowed.run(borrowed.query("SELECT * FROM t"), k=1).info["finished_at"].year > 2000
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SHOW DateStyle").scalar().startswith("German")
        assert connection.connection.autocommit
    engine.dispose()


def test_every_view_and_function_can_be_reached(ann, client, table):
    run = client.run(table, algorithm="agglomerative", k=3, model="m")
    owners, reached = (run, client.model("m"), client), set()
    for owner in owners:
        for name, view in vars(type(owner)).items():
            if isinstance(view, View):
                assert len(getattr(owner, name)) == len(owner.records(name))
                reached.add(name)
    views = ann.column("SELECT viewname FROM pg_views WHERE schemaname = 'dbcluster'")
    assert set(views) - reached == set()

    functions = "SELECT proname FROM pg_proc WHERE pronamespace = 'dbcluster'::regnamespace"
    methods = {name for owner in owners for name in dir(owner)}
    renamed = {"finish", "delete_run", "delete_model"}
    assert set(ann.column(functions)) - methods == renamed | {"reassign", "key_text"}


def test_the_methods_of_runs_and_models(db, client, table, tmp_path):
    tree = client.run(table, algorithm="agglomerative", k=3, model="m")
    assert tree.labels.to_dict() == {1: 1, 2: 1, 3: 1, 4: 2, 5: 2, 6: 3}
    assert tree.cut(2).labels.tolist() == [1, 1, 1, 2, 2, 2]
    assert "<iframe" in tree._repr_html_()
    model = client.model("m")
    draft = client.run(table, model="m", k=2, publish=False)
    assert (model.published.id, model.newest_run.id) == (tree.id, draft.id)
    model.publish(2)
    model.share(db.reader.role)
    assert model.shares.role.tolist() == [db.reader.role]
    model.unshare(db.reader.role)
    assert (model.prune(1), model.forget(6), len(model.current_assignments)) == (1, 1, 5)
    model.delete()
    assert client.models.empty

    given = client.query("SELECT x, x > 1 AS far FROM t WHERE x < %s", [99])
    run = client.evaluate(given, "far")
    assert run.clusters["size"].tolist() == [3, 3]
    run.delete()
    assert client.runs.empty


def test_each_error_has_its_class_and_hint(db, client, table):
    with pytest.raises(dbcluster.BadRequestError, match="unknown option") as raised:
        client.run(table, scaling="none")
    assert (raised.value.sqlstate, "scale" in raised.value.hint) == ("DC001", True)
    with pytest.raises(dbcluster.BadRequestError, match="k cannot be"):
        client.run(table, k=2.5)
    for missing in (
        lambda: client.run("nowhere"),
        lambda: client.model("none"),
        client.get_run(99).cancel,
    ):
        with pytest.raises(dbcluster.NotFoundError):
            missing()
    with pytest.raises(dbcluster.JobFailedError, match="only 1 distinct row"):
        client.run(client.query("SELECT id, 1 AS x FROM t"), ["x"], k=2)
    with (
        dbcluster.connect(db.url("reader")) as reader,
        pytest.raises(dbcluster.PermissionDeniedError),
    ):
        reader.run(table)


def test_a_timeout_leaves_the_job_and_an_interrupt_cancels_it(db, table):
    with dbcluster.connect(db.url("ann")) as client:
        run = client.submit(table, k=2)
        with pytest.raises(dbcluster.NoWorkerError):
            run.wait()
        announced(db)
        with pytest.raises(dbcluster.WaitTimeoutError):
            run.wait(timeout=0.05)
        assert (run.job["status"], run._repr_html_()) == ("queued", None)

        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            run.wait()
        signal.signal(signal.SIGINT, before)
        assert run.job["status"] == "cancelled"


def test_it_is_light_and_needs_no_pandas(db, client, table):
    script = f"""
import sys
sys.modules["pandas"] = None
import dbcluster
run = dbcluster.connect({db.url("ann")!r}).run("t", k=2)
print(len(run.records("clusters")), sorted({{"numba", "matplotlib", "scipy"}} & set(sys.modules)))
run.clusters
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.stdout == "2 []\n"
    assert 'its extra "pandas"' in finished.stderr
