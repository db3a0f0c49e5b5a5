"""A database on the tests' own server, its workers, and the means to trip them up."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.service.processes import Worker, until
from tests.support.labels import unused_keys
from tests.support.session import Result

PHASES = ["read", "prepare", "fit", "evaluate", "write"]
WRITES = ["labels", "results", "commit"]  # see gates.sql
N_ROWS = 90
PARTITION = [list(range(first, N_ROWS + 1, 3)) for first in (1, 2, 3)]
POINTS = f"""
    CREATE TABLE {{}} AS
    SELECT id, id % 3 * 100 + sin(id) AS x, id % 3 * 50 + cos(id) AS y
    FROM generate_series(1, {N_ROWS}) AS id
"""


@contextmanager
def open_service(server, cluster, folder):
    with cluster.database() as db, Service(server, db, folder) as service:
        yield service


class Service:
    def __init__(self, server, db, folder):
        self.server, self.db, self.folder = server, db, folder
        self.workers = []
        db.owner.execute((Path(__file__).parent / "gates.sql").read_text())
        db.ann.execute(POINTS.format("points"))
        db.ann.execute("GRANT SELECT ON points TO PUBLIC")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.destroy()
            print(worker.log)

    def worker(self, *flags, url=None):
        log = self.folder / f"worker{len(self.workers)}.log"
        self.workers.append(Worker(url or self.db.url("owner"), flags, self.folder, log))
        return self.workers[-1]

    def submit(self, source="points", at=None, action="hold", **request):
        """A job that meets `action` at a phase or a write. Only its first attempt is held."""
        with self.db.ann.connection.transaction():
            job = self.db.ann.submit(source, **{"k": 3} | request)
            if at in PHASES:
                (self.folder / f"{job}.{at}").write_text(action)
            elif at:
                attempt = f"dbcluster job {job}/{1 if action == 'hold' else '%'}"
                self.db.owner.execute("INSERT INTO gates VALUES (%s, %s, %s)", attempt, at, action)
        return job

    def held(self, at, source="points", **request):
        """Submit a job, and wait until it is held."""
        job = self.submit(source, at, **request)
        until(lambda: (self.folder / f"{job}.held").exists() or "PgSleep" in self.backends())
        return job

    def release(self, job):
        for phase in PHASES:
            (self.folder / f"{job}.{phase}").unlink(missing_ok=True)
        self.db.owner.execute("DELETE FROM gates WHERE attempt LIKE %s", f"dbcluster job {job}/%")

    def backends(self, name="dbcluster job %"):
        """What each open transaction of an attempt is waiting for."""
        query = """
            SELECT wait_event FROM pg_stat_activity
            WHERE datname = current_database() AND application_name LIKE %s
        """
        return self.db.admin.column(query, name)

    def await_backend(self, wait_event):
        until(lambda: wait_event in self.backends())

    @contextmanager
    def outage(self, mode):
        self.server.stop(mode)
        try:
            yield
        finally:
            self.server.start()
            for login in ("ann", "owner", "admin"):
                setattr(self.db, login, self.db.connect(login))

    def ended(self, job):
        until(lambda: self.db.ann.job(job).finished_at)
        return self.db.ann.job(job)

    def assert_succeeds(self, job, attempts=1):
        row = self.ended(job)
        assert (row.status, row.error, row.attempts) == ("succeeded", None, attempts)
        result = Result(self.db.ann, job)
        assert result.partition == PARTITION
        assert result.values("clusters", "size", "cluster") == [N_ROWS // 3] * 3
        assert result.metrics["silhouette"] > 0.9
        assert {row.phase for row in result.view("run_phases")} - {"version"} == set(PHASES)
        assert self.db.owner.value("SELECT count(*) FROM publications WHERE run_id = %s", job) == 1

    def failure(self, job, attempts=1):
        row = self.ended(job)
        assert (row.status, row.attempts) == ("failed", attempts)
        assert not Result(self.db.ann, job).view("runs")
        return row.error

    def assert_moves_on(self):
        """The next job succeeds, and nothing is left of those before it."""
        self.assert_succeeds(self.submit())
        self.assert_clean()

    def assert_clean(self):
        until(lambda: not self.backends())
        assert not leftovers(self.db)
        for worker in self.workers:
            until(lambda each=worker: len(each.children()) <= (each.process.poll() is None), 30)
            assert self.db.cluster.password not in worker.log


def leftovers(db):
    """The private tables that hold rows of no run. Only a tree's input outlives its job."""
    columns = db.owner.rows("""
        SELECT table_name AS table, column_name AS column FROM information_schema.columns
        WHERE table_schema = 'dbcluster_private' AND column_name IN ('run_id', 'job_id')
    """)
    assert {"label_blocks", "keyset_claims", "chunks"} <= {each.table for each in columns}
    kept = {
        "run_id": "SELECT id FROM dbcluster.jobs WHERE status = 'succeeded'",
        "job_id": "SELECT run_id FROM dbcluster_private.nodes",
    }
    return unused_keys(db) + [
        table
        for table, column in columns
        if db.owner.value(f"""
            SELECT count(*) FROM dbcluster_private.{table}
            WHERE {table == "keyset_claims"} OR {column} NOT IN ({kept[column]})
        """)
    ]


def every_point(quick):
    """Run a test with a job held at each phase and write. All but the `quick` ones are long."""
    points = [
        pytest.param(point, marks=() if point in quick else pytest.mark.long)
        for point in PHASES + WRITES
    ]
    return pytest.mark.parametrize("point", points)
