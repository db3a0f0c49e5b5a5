"""Comparing and promoting runs of a million rows."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Row, blobs, timed, timed_peer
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
    join = partial(running.connection.execute, _JOINED, (run_a, run_b))
    joined, same = timed_peer(join)
    assert sorted(cells) == sorted(same)
    return Row(f"compare, 1M rows, {work}", ours, "", "a join of `assignments`", joined)


def _promotion(running: Service, work: str, run_id: int, model: str) -> Row:
    """Once, as the next time would find the model and its keys."""
    promote = partial(running.finish, "SELECT dbcluster.promote(%s, %s)", run_id, model)
    seconds, _ = running.timed(promote, repeats=1)
    return Row(f"promote, 1M rows, {work}", seconds, "")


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

        yield _promotion(running, "k-means, into a model that has its keys", first, "m")
        yield _promotion(running, "k-means, into a new model", first, "new")
        running.load("places", blobs(1_000_000, 2, 100, spread=20))
        dense = running.run("places", _DIRECT, algorithm="dbscan")
        yield _promotion(running, "DBSCAN, into a new model", dense, "dense")
