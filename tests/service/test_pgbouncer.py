"""The whole service through PgBouncer in transaction mode."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from psycopg.conninfo import make_conninfo

from dbcluster.embedded import server_account
from tests.service.processes import cli, until
from tests.service.service import PARTITION, Service
from tests.support.session import Result, Session

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")

pytestmark = pytest.mark.skipif(not PGBOUNCER, reason="pgbouncer is not installed")

# Each transaction gets the next server connection, wiped, so that session state cannot help.
_CONFIG = """
[databases]
* = host={folder} port=5432
[pgbouncer]
unix_socket_dir = {folder}
listen_port = 6432
auth_type = trust
auth_file = {folder}/users.txt
logfile = {folder}/pgbouncer.log
pool_mode = transaction
server_round_robin = 1
server_reset_query_always = 1
"""


@pytest.fixture(scope="module")
def pooled(own_server, tmp_path_factory):
    """A service that was installed, and is used, only through the pooler."""
    server, cluster = own_server
    users = "".join(f'"{cluster.role(login)}" ""\n' for login in ("owner", "ann"))
    (server.folder / "users.txt").write_text(users)
    config = server.folder / "pgbouncer.ini"
    config.write_text(_CONFIG.format(folder=server.folder))
    with ExitStack() as stack:
        db = stack.enter_context(cluster.database(migrated=False))
        db.admin.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
        bouncer = stack.enter_context(
            subprocess.Popen([PGBOUNCER, "--quiet", config], **server_account())
        )
        stack.callback(bouncer.terminate)
        until((server.folder / ".s.PGSQL.6432").exists, 30)
        owner, ann = (make_conninfo(db.url(login), port=6432) for login in ("owner", "ann"))
        assert "is now installed" in cli("migrate", url=owner).stdout
        db.ann = Session(ann, None)
        stack.callback(db.ann.connection.close)
        service = stack.enter_context(Service(server, db, tmp_path_factory.mktemp("pooled")))
        service.worker("--source-url", ann, url=owner).ready()
        yield service


@pytest.mark.parametrize("read", ["snapshot", "direct"])
def test_jobs(pooled, read):
    for _ in range(7):  # the driver would prepare a statement at its sixth use
        pooled.assert_succeeds(pooled.submit(read=read, model=read))
    pooled.assert_clean()


def test_a_direct_read_over_several_connections(pooled):
    ann = pooled.db.ann
    ann.execute("""
        CREATE TABLE many AS SELECT id, id % 2 * 10 + sin(id) AS x
        FROM generate_series(1, 140000) AS id;
        ANALYZE many
    """)
    job = pooled.submit("many", k=2, read="direct")
    assert ann.value("SELECT dbcluster.wait(%s)", job) == "succeeded"
    groups = """
        SELECT count(*) FROM dbcluster.assignments WHERE run_id = %s GROUP BY cluster, key_int %% 2
    """
    assert ann.column(groups, job) == [70_000, 70_000]


def test_call_run(pooled):
    job = pooled.db.ann.value("CALL dbcluster.run('points', k => 3)")
    assert Result(pooled.db.ann, job).partition == PARTITION


def test_the_command_line(pooled):
    run = json.loads(cli("run", "points", "-k", "3", "--json", url=pooled.db.ann.url).stdout)
    pooled.assert_succeeds(run["run_id"])
    status = json.loads(cli("status", "--json", url=pooled.db.ann.url).stdout)
    assert [worker["is_alive"] for worker in status["workers"]] == [True]


def test_a_killed_childs_transaction_is_ended(pooled):
    job = pooled.held("commit")
    pooled.workers[0].child.kill()
    pooled.assert_succeeds(job, attempts=2)
    pooled.assert_moves_on()
