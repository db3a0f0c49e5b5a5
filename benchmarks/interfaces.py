"""Each way to ask and each feature, with default options, until its results can be queried."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

import dbcluster
from benchmarks.harness import Row, blobs, timed
from benchmarks.service import Service, service


def rows() -> Iterator[Row]:
    with service() as running:
        yield from _client(running)
        times = {}
        for n_rows in (2000, 50_000):
            running.load("points", blobs(n_rows, 6, 5, 3))
            running.connection.execute("CREATE VIEW sided AS SELECT *, x1 > 0 AS side FROM points")
            times[n_rows] = {name: _warm(work) for name, work in _features(running).items()}
        for name, seconds in times[50_000].items():
            note = f"{1000 * times[2000][name]:.0f} ms on 2,000 rows"
            yield Row(f"{name}, 50k x 6", seconds, "", quality=note)


def _warm(work: Callable[[], object]) -> float:
    work()  # loads what the worker's own warm-up does not
    return timed(work, 2)[0]


def _client(running: Service) -> Iterator[Row]:
    script = "import time; t = time.time(); from dbcluster import connect; print(time.time() - t)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))
    yield Row("importing the client", seconds, "under 0.5 s")
    db, frame = dbcluster.connect(running.url), pd.DataFrame(blobs(100_000, 10, 8, 3))
    seconds, _ = timed(lambda: db.run(frame).labels)
    yield Row("a 100,000 x 10 DataFrame to its labels, k chosen", float(seconds), "under 2 s")


def _features(running: Service) -> dict:
    run, command = partial(running.run, "points"), [sys.executable, "-m", "dbcluster"]
    tree = run(algorithm="agglomerative", k=5)
    run(k=5, model="m")
    return {
        "k-means by INSERT": partial(run, k=5),
        "k-means by `CALL run`": partial(running.value, "CALL dbcluster.run('points', k => 5)"),
        "k-means by `dbcluster run`": partial(
            subprocess.check_output, [*command, "run", "points", "-k", "5", "--url", running.url]
        ),
        "k-means, k chosen": run,
        "k-means, cosine": partial(run, {"distance": "cosine"}, k=5),
        "k-means, haversine": partial(run, {"distance": "haversine"}, k=5, features=["x1", "x2"]),
        "k-medoids, manhattan": partial(run, {"distance": "manhattan"}, algorithm="kmedoids", k=5),
        "k-medoids, gower": partial(run, {"distance": "gower"}, algorithm="kmedoids", k=5),
        "Ward, k chosen": partial(run, algorithm="agglomerative"),
        "SOM": partial(run, algorithm="som", k=5),
        "DBSCAN, eps estimated": partial(run, algorithm="dbscan"),
        "HDBSCAN": partial(run, algorithm="hdbscan"),
        "mixture": partial(run, algorithm="mixture", k=5),
        "`auto`": partial(run, algorithm="auto"),
        "`cut`": partial(running.finish, "SELECT dbcluster.cut(%s, 8)", tree),
        "`evaluate`": partial(running.finish, "SELECT dbcluster.evaluate('sided', 'side')"),
        "`score`": partial(running.finish, "SELECT dbcluster.score('m', 'points')"),
    }
