"""What a job waits for besides its own work: compiling, and a long job ahead of it."""

import os
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

from benchmarks.harness import Row, blobs, timed
from benchmarks.service import Service, database, with_worker
from dbcluster.algorithms import ALGORITHMS


def rows() -> Iterator[Row]:
    with database() as idle, tempfile.TemporaryDirectory() as empty_cache:
        idle.load("small", blobs(2000, 6, 5, 3, seed=1))
        idle.load("large", blobs(500_000, 8, 5, 3))
        just_installed = patch.dict(os.environ, XDG_CACHE_HOME=empty_cache)
        began = time.perf_counter()
        with just_installed:
            with with_worker(idle, "--precompile") as running:
                yield Row("a worker's first start, which compiles", time.perf_counter() - began, "")
                began = time.perf_counter()
                while "is compiled" not in (idle.server.folder / "worker.log").read_text():
                    assert time.perf_counter() - began < 900, "the worker never finished compiling"
                    time.sleep(0.2)
                yield Row("idle, it compiles every algorithm", time.perf_counter() - began, "")
                yield from first_jobs(running)
                yield behind_a_long_job(running)
            began = time.perf_counter()
            with with_worker(idle) as running:
                running.run("small", k=5)
                yield Row("a worker's later start, and a job", time.perf_counter() - began, "")


def first_jobs(running: Service) -> Iterator[Row]:
    for name in ALGORITHMS:
        first, later = (timed(partial(running.run, "small", algorithm=name), 1)[0] for _ in "12")
        work = f"the first `{name}` job after an install and a pause, 2,000 x 6"
        yield Row(work, float(first), "under 1 s", quality=f"the second took {later:.2f} s")


def behind_a_long_job(running: Service) -> Row:
    long = running.value("SELECT dbcluster.submit('large', algorithm => 'agglomerative')")
    first, later = (timed(partial(running.run, "small"), 1)[0] for _ in "12")
    running.value("SELECT dbcluster.cancel(%s)", long)
    work = "2,000 x 6, submitted just after Ward on 500,000 rows, one worker"
    return Row(work, float(first), "under 5 s", quality=f"the second took {later:.2f} s")
