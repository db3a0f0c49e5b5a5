"""The report of a million rows, and the summary views with those labels stored, as a reader."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import psycopg

from benchmarks.harness import Row, blobs, timed
from benchmarks.service import Service, service

N_ROWS = 1_000_000

# These have a row for each source row, so they are no summaries.
_PER_ROW = (
    "assignments", "current_assignments", "assignment_history", "excluded_rows", "merges",
    "moves", "tree_nodes",
)  # fmt: skip


def _shared_runs(running: Service) -> dict[str, int]:
    running.load("wide", blobs(N_ROWS, 8, 100, spread=4))
    running.load("flat", blobs(N_ROWS, 2, 8, spread=20))
    single = {"linkage": "single"}
    runs = {
        "k-means, k = 8": running.run("wide", k=8, model="wide"),
        "k-means, k = 100": running.run("wide", k=100, model="wide"),
        "scoring, k = 100": running.finish("SELECT dbcluster.score('wide', 'wide')"),
        "single linkage": running.run("flat", single, algorithm="agglomerative", k=8, model="flat"),
    }
    running.connection.execute("CREATE ROLE reader LOGIN IN ROLE dbcluster_reader")
    running.connection.execute("SELECT dbcluster.share(model, 'reader') FROM dbcluster.models")
    running.settle()
    return runs


def _reports(running: Service, url: str, runs: dict[str, int]) -> Iterator[Row]:
    """The whole command, from Python's start."""
    path = running.server.folder / "report.html"
    for name, run_id in runs.items():
        command = [sys.executable, "-m", "dbcluster", "report", str(run_id), "-o", path]
        write = partial(subprocess.run, [*command, "--url", url], check=True, capture_output=True)
        before = os.times().children_user
        seconds, _ = timed(write, repeats=1)
        cpu_seconds = os.times().children_user - before
        quality = f"{path.stat().st_size / 1e6:.1f} MB; {cpu_seconds:.1f} s of CPU"
        work, is_small = f"Report, 1M rows, {name}", path.stat().st_size < 5e6
        yield Row(work, seconds, "under 10 s and 5 MB", quality=quality, holds=is_small)


def _views(url: str) -> Row:
    """Each summary view, read whole."""
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as reader:
        views = reader.execute(
            "SELECT viewname FROM pg_views WHERE schemaname = 'dbcluster' AND viewname <> ALL (%s)",
            (list(_PER_ROW),),
        ).fetchall()
        times = {
            view: timed(partial(reader.execute, f"SELECT * FROM dbcluster.{view}"))[0]
            for (view,) in views
        }
    slowest = sorted(times, key=times.get, reverse=True)[:3]
    return Row(
        f"Slowest of {len(times)} summary views, 4M labels stored",
        times[slowest[0]],
        "under 100 ms",
        quality=", ".join(f"{view} {1000 * times[view]:.0f} ms" for view in slowest),
    )


def rows() -> Iterator[Row]:
    with service() as running:
        runs = _shared_runs(running)
        url = running.server.url("reader", "bench")
        yield from _reports(running, url, runs)
        yield _views(url)
