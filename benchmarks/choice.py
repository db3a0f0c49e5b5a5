"""The plain request, which chooses k, beside the same job with that k given."""

import statistics
from collections.abc import Iterator

import numpy as np
from distributed import LocalCluster

from benchmarks.harness import Row, blobs, timed
from benchmarks.scale import LOOPBACK
from benchmarks.service import Service, database, with_worker


def rows() -> Iterator[Row]:
    with database() as idle:
        idle.load("few", _continuum(1000, 8))
        idle.load("groups", blobs(1_000_000, 16, 32, 2))
        idle.load("continuum", _continuum(1_000_000, 16))
        with with_worker(idle) as running:
            times = [timed(lambda: running.run("few"), 1)[0] for _ in range(15)]
            work = "1,000 x 8 with no groups, k chosen, INSERT to results"
            yield Row(work, float(statistics.median(times)), "0.25 s", quality="median of 15")
            yield _beside_given_k(running, "groups", "in memory")
            yield _beside_given_k(running, "continuum", "in memory")
        with with_worker(idle, "--memory-limit", "600MB") as running:
            yield _beside_given_k(running, "groups", "streaming")
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as dask,
            with_worker(idle, "--dask", dask.scheduler_address) as running,
        ):
            yield _beside_given_k(running, "groups", "on Dask")


def _continuum(n_rows: int, n_columns: int) -> np.ndarray:
    """Three traits behind the columns, as in a table of customers."""
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(n_rows, 3)) * [2, 1.3, 0.8]
    return traits @ rng.normal(size=(3, n_columns)) + rng.normal(size=(n_rows, n_columns))


def _beside_given_k(running: Service, table: str, mode: str) -> Row:
    first = running.run(table)  # stores the keys, which neither timing should pay for
    k = running.value("SELECT k FROM dbcluster.runs WHERE run_id = %s", first)
    seconds, chosen_run = running.timed(lambda: running.run(table))
    given, given_run = running.timed(lambda: running.run(table, k=k))
    fits = " against ".join(f"{running.phases(run)['fit']:.2f}" for run in (chosen_run, given_run))
    note = f"k {k}; {seconds / given:.2f} times as long; fit {fits}"
    work = f"1M x 16, {table}, k chosen, {mode}"
    return Row(work, seconds, "0.67x", "our job with that k given", float(given), note)
