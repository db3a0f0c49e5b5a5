"""What every benchmark shares: data, timing and the result row."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")


@dataclass(frozen=True)
class Row:
    """Ours beside one peer. With no peer, `target` is a limit on our own time."""

    work: str
    seconds: float
    target: str
    peer: str = ""
    peer_seconds: float | None = None
    quality: str = ""


def blobs(n_rows: int, n_columns: int, k: int, spread: float, seed: int = 0) -> np.ndarray:
    """Unit Gaussian noise around k centres, which are Gaussian with deviation `spread`."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, spread, (k, n_columns))
    return centres[rng.integers(k, size=n_rows)] + rng.normal(size=(n_rows, n_columns))


def timed(work: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The best of `repeats` times, and the last result. Slow work is repeated less."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < 12:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result
