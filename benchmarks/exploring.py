"""Comparing two runs of a million rows."""

from collections.abc import Iterator

from benchmarks.harness import Row, blobs, timed
from benchmarks.service import Service, service

_DIRECT = {"read": "direct"}
_JOINED = """
    SELECT a.cluster, b.cluster, count(*)
    FROM dbcluster.assignments a JOIN dbcluster.assignments b USING (key_int)
    WHERE a.run_id = %s AND b.run_id = %s GROUP BY 1, 2
"""


def _comparison(running: Service, work: str, run_a: int, run_b: int) -> Row:
    running.settle()
    query = "SELECT cluster_a, cluster_b, count FROM dbcluster.compare(%s, %s)"
    ours, cells = timed(lambda: running.connection.execute(query, (run_a, run_b)).fetchall())
    joined, same = timed(lambda: running.connection.execute(_JOINED, (run_a, run_b)).fetchall())
    assert sorted(cells) == sorted(same)
    return Row(f"compare, 1M rows, {work}", ours, "none", "a join of `assignments`", joined)


def rows() -> Iterator[Row]:
    with service() as running:
        running.load("points", blobs(1_000_000, 4, 8, spread=4))
        running.connection.execute("CREATE VIEW most AS SELECT * FROM points WHERE id % 20 > 0")
        first, second = (running.run("points", _DIRECT, k=k) for k in (8, 12))
        yield _comparison(running, "one source", first, second)
        version = running.run("points", _DIRECT, k=12, model="m")
        yield _comparison(running, "a run and a model's version", first, version)
        fewer = running.run("most", _DIRECT, k=12, key="id")
        yield _comparison(running, "5% of the keys missing from one", first, fewer)
