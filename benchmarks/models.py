"""Looking up a model's labels, and predicting with it."""

import statistics
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import psycopg

from benchmarks.harness import Row, blobs, timed
from benchmarks.service import Service, service

N_VERSIONS, N_CUSTOMERS = 50, 200_000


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
) -> Iterator[Row]:
    running.run(table, k=k, model=table)
    running.value("SELECT dbcluster.share(%s, 'analyst')", table)
    for function, own_target in ("predict", target), ("why", ""):
        query = f"""
            SELECT count(DISTINCT id) FROM {table} t, dbcluster.{function}('{table}', to_jsonb(t))
            WHERE id <= 1000 AND segment_name IS NOT NULL
        """
        seconds, cursor = timed(partial(reader.execute, query))
        [(n_rows,)] = cursor
        yield Row(f"{function}, a row of {work}, k {k}", seconds / n_rows, own_target)


def _predictions(running: Service, reader: psycopg.Connection[Any]) -> Iterator[Row]:
    for width, k in (4, 8), (16, 8), (16, 32):
        table = f"rows_{width}_{k}"
        running.load(table, blobs(5000, width, k, spread=2))
        yield from _prediction(running, reader, table, k, f"{width} features", "under 1 ms")
    running.load_vectors("embedded", blobs(2000, 384, 32, spread=0.3))
    yield from _prediction(running, reader, "embedded", 32, "one vector of 384", "")


def rows() -> Iterator[Row]:
    with service() as running:
        running.connection.execute("""
            CREATE ROLE analyst LOGIN IN ROLE dbcluster_reader;
            ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO analyst
        """)
        with psycopg.connect(running.server.url("analyst", "bench"), autocommit=True) as reader:
            yield from _lookups(running, reader)
            yield from _predictions(running, reader)
