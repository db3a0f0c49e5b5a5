"""A running dbcluster for the benchmarks: a durable server, a warm worker and a connection."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import psycopg
from distributed import LocalCluster
from psycopg.types.json import Jsonb

from benchmarks.harness import Result, Timing, timed
from dbcluster.db.connect import open_engine
from dbcluster.db.results.copy import write_binary
from dbcluster.db.schema.migrate import migrate
from dbcluster.embedded import Server, embedded_server
from dbcluster.service.background import background_worker

# A modest production server. fsync, WAL and autovacuum keep their defaults.
SETTINGS = {"shared_buffers": "1GB", "max_wal_size": "8GB"}


@dataclass(frozen=True)
class Service:
    server: Server
    url: str
    connection: psycopg.Connection[Any]
    worker_pid: int | None = None

    def run(self, source: str, options: dict[str, Any] | None = None, **columns: Any) -> int:
        """From the INSERT until the results can be queried."""
        row = {"source": source, "options": Jsonb(options or {})} | columns
        places = ", ".join(["%s"] * len(row))
        insert = f"INSERT INTO dbcluster.jobs ({', '.join(row)}) VALUES ({places}) RETURNING id"
        return self.finish(insert, *row.values())

    def timed(self, work: Callable[[], Result], repeats: int = 3) -> tuple[Timing, Result]:
        """On a settled server. Jobs after the first find their keys stored."""
        self.vacuum()
        return timed(work, repeats)

    def timed_first_run(
        self, source: str, options: dict, **columns: Any
    ) -> tuple[Timing, int, str]:
        """A warm worker's job, with a direct read, that finds no keys stored.

        Gives its time, its run, and a note on the same job once the keys are stored.
        """

        def start_afresh() -> None:
            self.delete_runs()
            self.vacuum()

        job = partial(self.run, source, options | {"read": "direct"}, **columns)
        job()  # loads the kernels
        seconds, run_id = timed(job, before=start_afresh)
        return seconds, run_id, f"a later run takes {self.timed(job)[0]:.2f} s"

    def delete_runs(self) -> None:
        self.connection.execute("SELECT dbcluster.delete_model(model) FROM dbcluster.models")
        self.connection.execute("SELECT dbcluster.delete_run(run_id) FROM dbcluster.runs")

    def finish(self, query: str, *arguments: Any) -> int:
        """Run a query that gives a job's id, and wait for that job."""
        run_id = self.value(query, *arguments)
        self.connection.execute("CALL dbcluster.finish(%s::bigint)", (run_id,))
        return run_id

    def value(self, query: str, *arguments: Any) -> Any:
        return self.connection.execute(query, arguments or None).fetchall()[0][0]

    def metric(self, run_id: int, name: str) -> float:
        query = "SELECT value FROM dbcluster.metrics WHERE run_id = %s AND metric = %s"
        return self.value(query, run_id, name)

    def labels(self, run_id: int) -> np.ndarray:
        """In the order of the keys, which are integers."""
        query = "SELECT array_agg(cluster ORDER BY key_int) FROM dbcluster.assignments"
        return np.array(self.value(f"{query} WHERE run_id = %s", run_id))

    def phases(self, run_id: int) -> dict[str, float]:
        query = "SELECT phase, seconds FROM dbcluster.run_phases WHERE run_id = %s"
        return dict(self.connection.execute(query, (run_id,)).fetchall())

    def phases_text(self, run_id: int) -> str:
        return ", ".join(f"{name} {time:.2f}" for name, time in self.phases(run_id).items())

    def load(self, table: str, points: np.ndarray) -> None:
        """A table of id, x1, x2 and so on, vacuumed as a settled table would be."""
        names = ", ".join(f"x{i + 1} float8" for i in range(points.shape[1]))
        self.connection.execute(f"DROP TABLE IF EXISTS {table} CASCADE")
        self.connection.execute(f"CREATE TABLE {table} (id bigint PRIMARY KEY, {names})")
        self.append(table, points)
        self.settle(table)

    def load_vectors(self, table: str, vectors: np.ndarray) -> None:
        """A table of id and a pgvector embedding."""
        width = vectors.shape[1]
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(
            f"CREATE TABLE {table} (id bigint PRIMARY KEY, embedding vector({width}))"
        )
        values = np.empty(len(vectors), [("head", ">i2", 2), ("x", ">f4", width)])
        values["head"], values["x"] = (width, 0), vectors
        self._copy(table, [values.view(f"V{values.itemsize}")])
        self.settle(table)

    def append(self, table: str, points: np.ndarray) -> None:
        self._copy(table, list(points.T))

    def _copy(self, table: str, columns: list[np.ndarray]) -> None:
        first = self.value(f"SELECT coalesce(max(id), 0) + 1 FROM {table}")
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
            write_binary(copy, [np.arange(first, first + len(columns[0])), *columns])

    def settle(self, table: str = "") -> None:
        """As `vacuum`, with fresh statistics."""
        self.vacuum(f"ANALYZE {table}")

    def vacuum(self, what: str = "") -> None:
        """Finish the server's background work, so that it does not fall into a timing."""
        with psycopg.connect(self.server.url(database="bench"), autocommit=True) as admin:
            admin.execute(f"VACUUM {what}")
            admin.execute("CHECKPOINT")


@contextmanager
def database() -> Iterator[Service]:
    """With pgvector and no worker. The login owns the database and is no superuser."""
    with embedded_server(**SETTINGS) as server:
        with psycopg.connect(server.url(), autocommit=True) as admin:
            admin.execute("CREATE ROLE bench LOGIN CREATEROLE")
            admin.execute("CREATE DATABASE bench OWNER bench")
        with psycopg.connect(server.url(database="bench")) as admin:
            admin.execute("CREATE EXTENSION vector")
        url = server.url("bench", "bench")
        migrate(open_engine(url))
        with psycopg.connect(url, autocommit=True) as connection:
            yield Service(server, url, connection)


@contextmanager
def with_worker(idle: Service, *flags: str) -> Iterator[Service]:
    with background_worker(idle.url, *flags, log=idle.server.folder / "worker.log") as worker:
        yield replace(idle, worker_pid=worker.pid)


@contextmanager
def with_dask(idle: Service) -> Iterator[Service]:
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as dask,
        with_worker(idle, "--dask", dask.scheduler_address) as running,
    ):
        yield running


@contextmanager
def service() -> Iterator[Service]:
    with database() as idle, with_worker(idle) as running:
        yield running
