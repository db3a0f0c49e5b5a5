"""How time and memory grow with the rows: in memory, under a limit, and on Dask."""

from collections.abc import Iterator

import numpy as np
from distributed import LocalCluster

from benchmarks.harness import Row, peak_memory, timed
from benchmarks.service import Service, database, with_worker
from dbcluster.runtime.memory import readable

_LIMIT = "--memory-limit", "1GB"
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 2, (32, 16))

    def draw(n_rows: int) -> np.ndarray:
        return centres[rng.integers(32, size=n_rows)] + rng.normal(size=(n_rows, 16))

    with database() as running:
        running.load("small", draw(100_000))
        running.load("growing", draw(100_000))
        for n_rows in (100_000, 1_000_000, 10_000_000, 20_000_000):
            while missing := n_rows - running.value("SELECT max(id) FROM growing"):
                running.append("growing", draw(min(missing, 1_000_000)))
            if n_rows <= 10_000_000:
                yield _job(running, n_rows, "in memory")
            if n_rows >= 10_000_000:
                yield _job(running, n_rows, "`--memory-limit 1GB`", *_LIMIT)
            if n_rows == 10_000_000:
                with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as dask:
                    flags = "--dask", dask.scheduler_address
                    yield _job(running, n_rows, "two local Dask workers", *flags)


def _job(idle: Service, n_rows: int, mode: str, *flags: str) -> Row:
    with with_worker(idle, *flags) as running:
        running.run("small", {"read": "direct"}, k=32)
        running.settle()
        seconds, run_id = timed(
            lambda: running.run("growing", {"read": "direct"}, k=32), 1, running.compute_pid
        )
        peak = readable(peak_memory(running.compute_pid))
    phases = ", ".join(f"{name} {time:.1f}" for name, time in running.phases(run_id).items())
    note = f"{seconds / n_rows * 1e6:.1f} µs a row; peak resident {peak}; {phases}"
    return Row(f"{n_rows:,} x 16, k 32, {mode}", seconds, "linear", quality=note)
