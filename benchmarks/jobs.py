"""The plain request, which chooses k, and `auto`, beside our own k-means job with k given."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Row, blobs, timed
from benchmarks.service import Service, database, with_dask, with_worker


def rows() -> Iterator[Row]:
    with database() as idle:
        idle.load("few", blobs(1000, 8, 4, 3))
        idle.load("few_ungrouped", _continuum(1000, 8))
        idle.load("groups", blobs(1_000_000, 16, 32, 2))
        idle.load("ungrouped", _continuum(1_000_000, 16))
        with with_worker(idle) as running:
            yield _small(running, "1,000 x 8, k 4", "few", 4)
            yield _small(running, "1,000 x 8, k chosen", "few", None)
            yield _small(running, "1,000 x 8 with no groups, k chosen", "few_ungrouped", None)
            yield _beside_given_k(running, "groups", "1M x 16")
            yield _beside_given_k(running, "ungrouped", "1M x 16 with no groups")
            running.run("few", algorithm="auto")  # loads the kernels
            yield _auto_beside_kmeans(running, 32)
            yield _auto_beside_kmeans(running, None)
        with with_worker(idle, "--memory-limit", "600MB") as running:
            yield _beside_given_k(running, "groups", "1M x 16, `--memory-limit 600MB`", 1)
        with with_dask(idle) as running:
            yield _beside_given_k(running, "groups", "1M x 16, two local Dask workers", 1)


def _continuum(n_rows: int, n_columns: int) -> np.ndarray:
    """Three traits behind the columns, as in a table of customers."""
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(n_rows, 3)) * [2, 1.3, 0.8]
    return traits @ rng.normal(size=(3, n_columns)) + rng.normal(size=(n_rows, n_columns))


def _small(running: Service, work: str, table: str, k: int | None) -> Row:
    times = [timed(partial(running.run, table, k=k), 1)[0] for _ in range(15)]
    note = f"median of 15; the first took {times[0]:.2f} s"
    return Row(work, float(statistics.median(times)), "under 0.25 s", quality=note)


def _beside_given_k(running: Service, table: str, work: str, repeats: int = 2) -> Row:
    first = running.run(table)  # stores the keys, which neither timing should pay for
    k = running.value("SELECT k FROM dbcluster.runs WHERE run_id = %s", first)
    seconds, run_id = running.timed(partial(running.run, table), repeats)
    given, _ = running.timed(partial(running.run, table, k=k), repeats)
    note = f"k {k}; {running.phases_text(run_id)}"
    return Row(f"{work}, k chosen", seconds, "0.67x", "our job with that k given", given, note)


def _auto_beside_kmeans(running: Service, k: int | None) -> Row:
    plain, _ = running.timed(partial(running.run, "groups", k=k), 2)
    seconds, run_id = running.timed(partial(running.run, "groups", k=k, algorithm="auto"), 2)
    work = f"`auto`, 1M x 16, {'k chosen' if k is None else f'k {k}'}"
    return Row(work, seconds, "0.25x", "our k-means job", plain, running.phases_text(run_id))
