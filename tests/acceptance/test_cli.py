"""The command line, as a user meets it."""

import json
import os
import pty
import select
import signal
import subprocess
from contextlib import contextmanager

import pytest
from psycopg.conninfo import make_conninfo

from dbcluster.db.connect import open_engine
from dbcluster.errors import InputError
from dbcluster.service.background import background_worker
from tests.service.processes import COMMAND, cli, until
from tests.service.service import POINTS


@pytest.fixture(scope="module")
def served(cluster, tmp_path_factory):
    log = tmp_path_factory.mktemp("cli") / "worker.log"
    with cluster.database() as db, background_worker(db.url("owner"), log=log):
        db.ann.execute(POINTS.format("points"))
        yield db


def error_of(*arguments, url):
    finished = cli(*arguments, url=url)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert finished.stderr.startswith("error: ")
    return finished.stderr


@contextmanager
def on_a_terminal(*arguments, url):
    """The process, and a function that gives all that it has shown so far."""
    ours, theirs = pty.openpty()
    shown = bytearray()

    def screen():
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 1 << 16))
        return shown.decode(errors="replace")

    process = subprocess.Popen(
        [*COMMAND, *arguments],
        env=os.environ | {"DBCLUSTER_URL": url, "TERM": "xterm"},
        stdout=theirs,
        stderr=theirs,
        # A shell's background job would pass on that it ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield process, screen
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@contextmanager
def labels_locked(db):
    with db.owner.connection.transaction():
        db.owner.execute("LOCK dbcluster_private.label_blocks IN SHARE MODE")
        yield


def test_from_an_empty_database_to_a_result(cluster):
    with cluster.database(migrated=False) as db:
        url = db.url("owner")
        for command in (["status"], ["run", "points"], ["worker"]):
            assert 'Run "dbcluster migrate"' in error_of(*command, url=url)
        assert "is now installed" in cli("migrate", url=url).stdout
        assert "was already installed" in cli("migrate", "--url", url, url="unused").stdout
        assert "No worker is alive" in cli("status", url=url).stdout

        db.owner.execute(POINTS.format("points"))
        assert "no worker is alive to run job 1" in error_of("run", "points", url=url)
        assert cli("worker", "--once", url=url).returncode == 0
        assert db.owner.job(1).status == "succeeded"


def test_run_shows_progress_and_then_the_result(served):
    with on_a_terminal("run", "points", "--model", "[b]m", url=served.url("ann")) as (run, screen):
        with labels_locked(served):
            until(lambda: "write" in screen() and "88%" in screen())
        until(lambda: screen() and run.poll() is not None)
        assert run.returncode == 0
        assert 'version 1 of "[b]m": kmeans found 3 clusters in 90 rows' in screen()
        assert screen().count("33.3%") == 3


def test_ctrl_c_cancels_the_job(served):
    with on_a_terminal("run", "points", url=served.url("ann")) as (run, screen):
        with labels_locked(served):
            until(lambda: "write" in screen())
            run.send_signal(signal.SIGINT)
            until(lambda: screen() and run.poll() is not None)
        [job] = served.ann.rows("SELECT * FROM dbcluster.jobs ORDER BY id DESC LIMIT 1")
        assert (run.returncode, job.status) == (130, "cancelled")
        assert "Traceback" not in screen()


def test_a_lost_connection_names_the_job_which_goes_on(served):
    url = make_conninfo(served.url("ann"), application_name="cut off")
    with on_a_terminal("run", "points", url=url) as (run, screen), labels_locked(served):
        until(lambda: "write" in screen())
        served.admin.execute("""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = 'cut off'
        """)
        until(lambda: screen() and run.poll() is not None)
        job = served.ann.value("SELECT max(id) FROM dbcluster.jobs")
        assert run.returncode == 1
        assert f"stopped waiting for job {job}" in screen()
    assert served.ann.value("SELECT dbcluster.wait(%s)", job) == "succeeded"


def test_json_is_all_that_a_pipe_gets(served):
    arguments = "--features", "x, y", "-k", "3", "--options", '{"seed": 7}', "--json"
    finished = cli("run", "points", *arguments, url=served.url("ann"))
    assert (finished.returncode, finished.stderr) == (0, "")
    run = json.loads(finished.stdout)
    assert [cluster["size"] for cluster in run["clusters"]] == [30, 30, 30]
    job = served.ann.job(run["run_id"])
    assert (job.features, job.options["seed"]) == (["x", "y"], 7)


def test_a_refit_sends_no_default_that_was_not_typed(served):
    typed = "--features", "x", "--algorithm", "kmedoids", "-k", "2", "--options", '{"seed": 7}'
    for flags in typed, ():
        cli("run", "points", "--model", "kept", *flags, url=served.url("ann")).check_returncode()
    runs = served.ann.rows("SELECT * FROM dbcluster.runs WHERE model = 'kept'")
    settings = [(run.algorithm, run.k, json.loads(run.options)["seed"]) for run in runs]
    assert settings == [("kmedoids", 2, 7)] * 2


def test_status(served):
    served.ann.execute("CALL dbcluster.run('points', k => 3)")
    status = json.loads(cli("status", "--json", url=served.url("reader")).stdout)
    assert status["is_current"]
    [worker] = status["workers"]
    totals = {row["status"]: row["jobs"] for row in status["queue"]}
    assert totals["succeeded"] == served.ann.value("SELECT count(*) FROM dbcluster.runs")
    assert worker["name"].split(":")[-1] in cli("status", url=served.url("reader")).stdout


def test_a_failed_job_is_an_error(served):
    served.ann.load("gaps", x=[1.0, None, 3.0, 4.0])
    options = "--options", '{"missing": "error"}'
    assert " failed: " in error_of("run", "gaps", "-k", "2", *options, url=served.url("ann"))


@pytest.mark.parametrize(
    ("login", "arguments", "words"),
    [
        ("ann", ["run", '"\x1b[2Jnowhere"'], "nowhere"),
        ("ann", ["run", "points", "--options", "{seed: 7}"], "is not JSON"),
        ("ann", ["run", "points\udcff"], "UTF-8"),
        ("ann", ["worker"], "Log in as that role"),
        ("stranger", ["status"], "dbcluster_user"),
    ],
)
def test_a_refusal_names_its_cause(served, login, arguments, words):
    error = error_of(*arguments, url=served.url(login))
    assert words in error
    assert "\x1b" not in error
    assert served.cluster.password not in error


@pytest.mark.parametrize("command", ["migrate", "worker"])
def test_an_unreachable_database(tmp_path, command):
    error = error_of(command, url=f"postgresql://ann:hunter2@/db?host={tmp_path}")
    assert "connection" in error
    assert "hunter2" not in error


def test_a_source_login_that_is_refused(served):
    source_url = make_conninfo(served.url("ann"), user="nobody_here", password="hunter2")
    error = error_of("worker", "--source-url", source_url, url=served.url("owner"))
    assert "nobody_here" in error
    assert "hunter2" not in error


def test_a_malformed_url_is_not_quoted(tmp_path):
    error = error_of("status", url=f"postgresql://ann:hunter2%zz@/db?host={tmp_path}")
    assert "malformed" in error
    assert "hunter2" not in error


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:pass@hunter2@host/db",
        "postgresql://ann:hunter2/x@host/db",
        "postgresql://ann:123/hunter2@host/db",
        "postgresql://ann:hunter2/db",
        "postgresql://ann:hunter2\udcff@host/db",
        "postgresql+psycopg://ann:pass@hunter2@host/db",
        "mysql://ann:hunter2@host/db",
        "password=my hunter2",
    ],
)
def test_a_url_whose_password_could_spill_is_refused_before_any_connection(url):
    with pytest.raises(InputError, match="malformed") as raised:
        open_engine(url)
    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:p%40ss%2F@host:5432/db",
        "postgresql://host/db?user=ann@example",
        "postgresql://a:1,b:2/db",
        "postgresql+psycopg2://ann@host/db",
        "jdbc:postgresql://host/db?user=ann",
        "host=/a@b password=p@ss/",
    ],
)
def test_an_unusual_url_is_accepted(url):
    assert open_engine(url).name == "postgresql"


@pytest.mark.parametrize("flags", [["a,b"], ["{a, b}"], ["a", "--features", "b"]])
def test_each_way_to_list_features(served, flags):
    served.ann.load("abc", a=[1, 2, 8, 9], b=[1, 2, 8, 9], c=[1, 9, 1, 9])
    printed = cli("run", "abc", "-k", "2", "--json", "--features", *flags, url=served.url("ann"))
    assert served.ann.job(json.loads(printed.stdout)["run_id"]).features == ["a", "b"]


def test_a_reader_is_told_which_role_submits(served):
    assert "dbcluster_user" in error_of("run", "points", url=served.url("reader"))


def test_run_gives_a_starting_worker_time_to_show_itself(db, tmp_path):
    db.ann.execute(POINTS.format("points"))
    environment = os.environ | {"DBCLUSTER_URL": db.url("ann")}
    with subprocess.Popen([*COMMAND, "run", "points", "-k", "3"], env=environment) as run:
        until(lambda: db.ann.column("SELECT id FROM dbcluster.jobs"))
        with background_worker(db.url("owner"), log=tmp_path / "log"):
            assert run.wait() == 0
