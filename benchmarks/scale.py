"""How time and memory grow with the rows: in memory, under a limit, and on Dask."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import Row
from benchmarks.service import Service, database, with_dask, with_worker
from dbcluster.runtime.memory import readable

_LIMIT = "--memory-limit", "1GB"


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
                yield _job(with_worker(running), n_rows, "in memory")
            if n_rows >= 10_000_000:
                yield _job(with_worker(running, *_LIMIT), n_rows, "`--memory-limit 1GB`")
            if n_rows == 10_000_000:
                yield _job(with_dask(running), n_rows, "two local Dask workers")


def _job(fresh_worker: AbstractContextManager[Service], n_rows: int, mode: str) -> Row:
    """A first run, on a worker of its own so that the peak is this job's."""
    with fresh_worker as running:
        running.run("small", {"read": "direct"}, k=32)
        running.delete_runs()
        seconds, run_id = running.timed(lambda: running.run("growing", {"read": "direct"}, k=32), 1)
        peak = max(_peak_bytes(each.pid) for each in psutil.Process(running.worker_pid).children())
    note = f"{seconds / n_rows * 1e6:.1f} µs a row; peak resident {readable(peak)}"
    work = f"{n_rows:,} x 16, k 32, {mode}"
    return Row(work, seconds, "", quality=f"{note}; {running.phases_text(run_id)}")


def _peak_bytes(pid: int) -> int:
    """On Linux."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
