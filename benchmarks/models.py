"""Reading, refitting and scoring a model."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import psycopg
from psycopg.types.json import Jsonb
from sklearn.cluster import KMeans
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Row, blobs, timed, timed_peer
from benchmarks.scripts import as_matrix, read_arrow, write_labels
from benchmarks.service import Service, service

N_VERSIONS, N_CUSTOMERS = 50, 200_000
PEER = "connectorx, scikit-learn, ADBC"


def _median_seconds(reader: psycopg.Connection[Any], query: str) -> float:
    """Each time for another key, and planned anew, as an application's plain query is."""
    times = []
    for key in np.random.default_rng(0).integers(1, N_CUSTOMERS, 200).tolist():
        started = time.perf_counter()
        found = reader.execute(query, (key,), prepare=False).fetchall()
        times.append(time.perf_counter() - started)
        assert found
    return statistics.median(times)


def _lookups(running: Service, reader: psycopg.Connection[Any]) -> Iterator[Row]:
    running.load("customers", blobs(N_CUSTOMERS, 4, 8, spread=4))
    running.connection.execute("CREATE VIEW active AS SELECT * FROM customers WHERE id % 20 > 0")
    for seed in range(N_VERSIONS):
        running.run("customers", {"seed": seed, "read": "direct"}, k=8, model="rfm")
    running.finish("SELECT dbcluster.score('rfm', 'active')")
    running.value("SELECT dbcluster.share('rfm', 'analyst')")
    running.settle()

    stored = f"{N_VERSIONS} versions of 200k rows"
    lookup = "SELECT * FROM dbcluster.{} WHERE model = 'rfm' AND key_int = %s"
    seconds = _median_seconds(reader, lookup.format("current_assignments"))
    yield Row(f"one customer's current segment, {stored}", seconds, "under 5 ms")
    seconds = _median_seconds(reader, lookup.format("assignment_history"))
    yield Row(f"one customer's history, {stored}", seconds, "under 10 ms")
    join = """
        SELECT segment_name, count(*), avg(x1) FROM customers c
        JOIN dbcluster.current_assignments a ON a.model = 'rfm' AND a.key_int = c.id GROUP BY 1
    """
    seconds, groups = timed(lambda: reader.execute(join).fetchall())
    assert sum(count for _, count, _ in groups) == N_CUSTOMERS
    yield Row(f"every customer joined to their segment, {stored}", seconds, "under 1 s")


def _prediction(
    running: Service, reader: psycopg.Connection[Any], table: str, k: int, work: str, target: str
) -> Row:
    running.run(table, k=k, model=table)
    running.value("SELECT dbcluster.share(%s, 'analyst')", table)
    query = f"""
        SELECT count(segment_id) FROM {table} t, dbcluster.predict('{table}', to_jsonb(t))
        WHERE id <= 1000
    """
    seconds, [(n_rows,)] = timed(lambda: reader.execute(query).fetchall())
    return Row(f"predict, a row of {work}, k {k}", seconds / n_rows, target)


def _predictions(running: Service, reader: psycopg.Connection[Any]) -> Iterator[Row]:
    for width, k in (4, 8), (16, 8), (16, 32):
        table = f"rows_{width}_{k}"
        running.load(table, blobs(5000, width, k, spread=2))
        yield _prediction(running, reader, table, k, f"{width} features", "under 1 ms")
    running.load_vectors("embedded", blobs(2000, 384, 32, spread=0.3))
    yield _prediction(running, reader, "embedded", 32, "one vector of 384", "none")


def _script(running: Service, table: str, fitted: Pipeline | None) -> Pipeline:
    """Reads, fits or scores, and writes indexed labels. It keeps no history and matches nothing."""
    source = read_arrow(running, f"SELECT * FROM {table}")
    points = as_matrix(source, source.column_names[1:])
    if fitted is None:
        fitted = make_pipeline(StandardScaler(), KMeans(32, random_state=0)).fit(points)
        labels = fitted[-1].labels_
    else:
        labels = fitted.predict(points)
    write_labels(running, source["id"], labels)
    return fitted


def _jobs(running: Service, n_rows: int) -> Iterator[Row]:
    """Each job finds a hundredth of the last one's rows gone, and as many new."""
    table, turnover = f"jobs_{n_rows}", n_rows // 100
    running.load(table, blobs(n_rows, 16, 32, spread=2))
    running.run(table, {"read": "direct"}, k=32, model=table)

    def job(query: str, read: str) -> tuple[float, int]:
        running.connection.execute(f"""
            UPDATE {table} SET id = id + {n_rows}
            WHERE id < (SELECT min(id) FROM {table}) + {turnover}
        """)
        options = Jsonb({"read": read})
        return running.timed(lambda: running.finish(query, table, table, options), 1)

    refit_seconds, fitted = timed_peer(lambda: _script(running, table, None), 2)
    score_seconds, _ = timed_peer(lambda: _script(running, table, fitted), 2)
    for task, query, peer_seconds in (
        (
            "refit",
            "SELECT dbcluster.submit(%s, k => 32, model => %s, options => %s)",
            refit_seconds,
        ),
        ("score", "SELECT dbcluster.score(%s, %s, options => %s)", score_seconds),
    ):
        for read in "direct", "snapshot":
            seconds, run_id = min(job(query, read) for _ in range(2))
            phases = ", ".join(f"{name} {s:.2f}" for name, s in running.phases(run_id).items())
            work = f"{task}, {n_rows:,} x 16, k 32, {read}, job row to results"
            yield Row(work, seconds, "none", PEER, peer_seconds, phases)


def rows() -> Iterator[Row]:
    with service() as running:
        running.connection.execute("""
            CREATE ROLE analyst LOGIN IN ROLE dbcluster_reader;
            ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO analyst
        """)
        with psycopg.connect(running.server.url("analyst", "bench"), autocommit=True) as reader:
            yield from _lookups(running, reader)
            yield from _predictions(running, reader)
        for n_rows in 200_000, 1_000_000:
            yield from _jobs(running, n_rows)
