"""What every benchmark shares: data, timing and the result row. Memory is read on Linux."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


class Timing(float):
    """Seconds, with the most resident memory that the work added to its process."""

    added_bytes: int
    had_every_thread = False


@dataclass(frozen=True)
class Row:
    """Ours beside one peer. With no peer, `target` is a limit on our own time."""

    work: str
    seconds: float
    target: str
    peer: str = ""
    peer_seconds: float | None = None
    quality: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.peer_seconds, Timing) and not self.peer_seconds.had_every_thread:
            raise ValueError(f"{self.peer} must be timed with timed_peer")


def blobs(n_rows: int, n_columns: int, k: int, spread: float, seed: int = 0) -> np.ndarray:
    """Unit Gaussian noise around k centres, which are Gaussian with deviation `spread`."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, spread, (k, n_columns))
    return centres[rng.integers(k, size=n_rows)] + rng.normal(size=(n_rows, n_columns))


def timed(
    work: Callable[[], Result], repeats: int = 3, pid: int | None = None
) -> tuple[Timing, Result]:
    """The best of `repeats` times, and the last result. Slow work is repeated less.

    `pid` is the process that does the work, where that is not this one.
    """
    times: list[float] = []
    before = reset_peak_memory(pid)
    while len(times) < repeats and sum(times) < 12:
        result = None
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    best = Timing(min(times))
    best.added_bytes = max(0, peak_memory(pid) - before)
    return best, result


def timed_peer(work: Callable[[], Result], repeats: int = 3) -> tuple[Timing, Result]:
    """As `timed`, with every thread for BLAS and OpenMP. Our own code leaves BLAS one."""
    with threadpool_limits(os.cpu_count()):
        seconds, result = timed(work, repeats)
    seconds.had_every_thread = True
    return seconds, result


def reset_peak_memory(pid: int | None = None) -> int:
    """Gives the resident bytes from which the new peak starts."""
    Path(f"/proc/{pid or 'self'}/clear_refs").write_text("5")
    return peak_memory(pid)


def peak_memory(pid: int | None = None) -> int:
    status = Path(f"/proc/{pid or 'self'}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])
