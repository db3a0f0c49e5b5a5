"""Each way to ask and each feature, with default options, until its results can be queried."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import dbcluster
from benchmarks.harness import Row, blobs, timed
from benchmarks.service import Service, database, service
from dbcluster.service.background import background_worker


def rows() -> Iterator[Row]:
    yield from _starts()
    with service() as running:
        yield from _client(running)
        for n_rows in (2000, 50_000):
            running.load("points", blobs(n_rows, 6, 5, 3))
            running.connection.execute("CREATE VIEW sided AS SELECT *, x1 > 0 AS side FROM points")
            for name, work in _features(running).items():
                work()  # loads what the warm-up does not
                yield Row(f"{name}, {n_rows:,} x 6", float(timed(work)[0]), "")


def _client(running: Service) -> Iterator[Row]:
    script = "import time; t = time.time(); from dbcluster import connect; print(time.time() - t)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))
    yield Row("importing the client", seconds, "0.5 s")
    db, frame = dbcluster.connect(running.url), pd.DataFrame(blobs(100_000, 10, 8, 3))
    seconds, _ = timed(lambda: db.run(frame).labels)
    yield Row("a 100,000 x 10 DataFrame to its labels, k chosen", float(seconds), "2 s")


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
        "`cut`": partial(running.finish, "SELECT dbcluster.cut(%s, 8)", tree),
        "`evaluate`": partial(running.finish, "SELECT dbcluster.evaluate('sided', 'side')"),
        "`score`": partial(running.finish, "SELECT dbcluster.score('m', 'points')"),
    }


def _starts() -> Iterator[Row]:
    with database() as running, tempfile.TemporaryDirectory() as cache:
        running.load("points", blobs(2000, 6, 5, 3))

        def start_and_run() -> None:
            with background_worker(running.url, log=Path(cache, "log")):
                running.run("points", k=5)

        with patch.dict(os.environ, XDG_CACHE_HOME=cache):
            for name in ("first start, which compiles", "later start"):
                yield Row(f"a worker's {name}, and a job", float(timed(start_and_run, 1)[0]), "")
