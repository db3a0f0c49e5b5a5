"""A direct read gives all of the source's rows as they are now, or fails."""

import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from shutil import chown

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from dbcluster.db.input import replica
from dbcluster.db.input.direct import open_direct
from dbcluster.embedded import Server, server_account
from dbcluster.pipeline.connections import Connections
from tests.service.processes import until
from tests.service.service import open_service
from tests.support.session import Result

PARTED = """
    CREATE TABLE {0} (id int, x float8, y float8) PARTITION BY RANGE (id);
    CREATE TABLE {0}_low PARTITION OF {0} FOR VALUES FROM (0) TO (46);
    CREATE TABLE {0}_high PARTITION OF {0} FOR VALUES FROM (46) TO (1000);
    INSERT INTO {0} SELECT * FROM points;
    CREATE VIEW {0}_seen AS SELECT * FROM {0};
"""
RELOAD = "TRUNCATE {0}_low; INSERT INTO {0}_low SELECT * FROM points WHERE id < 46"


@pytest.fixture(scope="module")
def served(own_server, tmp_path_factory):
    with open_service(*own_server, tmp_path_factory.mktemp("stale")) as service:
        service.worker("--source-url", service.db.url("ann")).ready()
        yield service


@pytest.mark.parametrize(
    ("table", "source", "change"),
    [
        ("a", "a", RELOAD),
        ("b", "b_seen", RELOAD),
        ("c", "c", "ALTER TABLE c ADD z float8 DEFAULT random()"),
    ],
    ids=["table", "view", "rewrite"],
)
def test_a_source_that_is_being_reloaded_is_read_whole(served, table, source, change):
    served.db.ann.execute(PARTED.format(table))
    job = served.held("read", source, features=["x", "y"], read="direct")
    loader = served.db.connect("ann")
    with loader.connection.transaction():
        loader.execute(change.format(table))
        served.release(job)
        served.await_backend("relation")
    served.assert_succeeds(job)


def rows_read(db, meanwhile=lambda: None):
    """How many parts the next job's source has, and how many rows they hold."""
    chunks = []
    with open_direct(db.engine, db.engine, db.claim()) as found:
        for part in found.parts:
            found.read([part], lambda raw: chunks.append(found.decode(raw)))
            meanwhile()
    return len(found.parts), sum(len(chunk[0].values) for chunk in chunks)


def test_a_partition_that_is_attached_during_the_read_is_left_out_whole(db):
    db.owner.execute("""
        CREATE TABLE parted (id int, x float8) PARTITION BY RANGE (id);
        CREATE TABLE old PARTITION OF parted FOR VALUES FROM (0) TO (30001);
        INSERT INTO parted SELECT id, random() FROM generate_series(1, 30000) AS id;
        CREATE TABLE new AS SELECT id + 30000 AS id, x FROM old;
    """)
    db.owner.submit("parted", k=2, read="direct")
    attach = iter(["ALTER TABLE parted ATTACH PARTITION new FOR VALUES FROM (30001) TO (99999)"])
    n_parts, n_rows = rows_read(db, lambda: db.owner.execute(next(attach, "SELECT")))
    assert (n_parts > 1, n_rows) == (True, 30_000)


def test_a_table_with_another_kind_of_storage_is_read_in_one_scan(db):
    db.admin.execute("CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler")
    db.owner.execute("""
        CREATE TABLE t USING other AS SELECT id, random() AS x FROM generate_series(1, 30000) AS id
    """)
    db.owner.submit("t", k=2, read="direct")
    assert rows_read(db) == (1, 30_000)


@contextmanager
def paused_replica(primary):
    """Its socket's folder, and a superuser's connection."""
    account = server_account()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if account:
            chown(folder, account["user"])
        standby, data = Server(primary.binaries, Path(folder)), Path(folder, "data")
        backup = [primary.binaries / "pg_basebackup", "-RN", "-c", "fast", "-d", primary.url()]
        subprocess.run([*backup, "-D", data], check=True, cwd=folder, **account)
        with (data / "postgresql.conf").open("a") as file:
            file.write(f"unix_socket_directories = '{folder}'\n")
        standby.start()
        try:
            with psycopg.connect(standby.url(), autocommit=True) as admin:
                admin.execute("SELECT pg_wal_replay_pause()")
                yield folder, admin
        finally:
            standby.stop("immediate")


def test_a_replica_is_read_only_once_it_has_caught_up(service, monkeypatch):
    db = service.db
    db.ann.execute("CREATE TABLE growing AS SELECT * FROM points WHERE id <= 30")
    with paused_replica(service.server) as (host, standby):
        db.ann.execute("INSERT INTO growing SELECT * FROM points WHERE id > 30")
        source_url = make_conninfo(db.url("ann"), host=host)
        db.connections = Connections(db.url("owner"), source_url)
        monkeypatch.setattr(replica, "REPLAY_SECONDS", 0.1)
        too_late = service.submit("growing", read="direct")
        db.work()
        assert "behind. Let it catch up" in service.failure(too_late, attempts=3)

        worker = service.worker("--source-url", source_url).ready()
        job = service.submit("growing", read="direct")
        until(lambda: db.ann.job(job).started_at)
        time.sleep(1)
        assert not Result(db.ann, job).view("runs")
        standby.execute("SELECT pg_wal_replay_resume()")
        service.assert_succeeds(job)

        standby.execute("SELECT pg_promote()")
        job = service.submit("growing", read="direct")
        assert "names a copy of the job's database" in service.failure(job)
        worker.stop()
        db.connections.engine.dispose()
