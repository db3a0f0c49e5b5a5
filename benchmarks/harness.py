"""What every benchmark shares: data, timing and the result row."""

import math
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

_ENOUGH_SECONDS = 3  # work that has taken this long is not repeated
_TARGET = re.compile(r"(?P<ratio>[\d.]+)x|under (?P<limit>[\d.]+) (?P<unit>m?s)")


class Timing(float):
    """The best of several times, in seconds."""

    times: list[float]
    had_every_thread = False


@dataclass(frozen=True)
class Row:
    """Ours beside one peer, or alone.

    `target` is empty, or opens with a least ratio ("2x") or a limit ("under 5 ms"). Where it goes
    on to ask more, as in "2x, WSS no higher", `holds` tells whether that is so.
    """

    work: str
    seconds: float
    target: str
    peer: str = ""
    peer_seconds: float | None = None
    quality: str = ""
    holds: bool = True

    def __post_init__(self) -> None:
        is_ours = self.peer.startswith("our ")
        if isinstance(self.peer_seconds, Timing) and not is_ours:
            assert self.peer_seconds.had_every_thread, f"time {self.peer} with timed_peer"

    @property
    def times(self) -> tuple[float, float | None]:
        """Ours and the peer's, each the best of as many tries as the slower one had."""
        ours, theirs = self.seconds, self.peer_seconds
        if isinstance(ours, Timing) and isinstance(theirs, Timing):
            repeats = min(len(ours.times), len(theirs.times))
            return min(ours.times[:repeats]), min(theirs.times[:repeats])
        return ours, theirs

    @property
    def is_missed(self) -> bool:
        if not self.target:
            return False
        if not (target := _TARGET.match(self.target)):
            raise ValueError(f"{self.target!r} is neither a ratio nor a limit")
        ours, theirs = self.times
        if target["ratio"]:
            return theirs / ours < float(target["ratio"]) or not self.holds
        limit = float(target["limit"]) / (1000 if target["unit"] == "ms" else 1)
        return ours >= limit or not self.holds


def blobs(n_rows: int, n_columns: int, k: int, spread: float, seed: int = 0) -> np.ndarray:
    """Unit Gaussian noise around k centres, which are Gaussian with deviation `spread`."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, spread, (k, n_columns))
    return centres[rng.integers(k, size=n_rows)] + rng.normal(size=(n_rows, n_columns))


def wss(points: np.ndarray, labels: np.ndarray) -> float:
    """The summed squared distance to the clusters' means, by one rule for every contestant."""
    order = np.argsort(labels, kind="stable")
    clusters = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return math.fsum(len(rows) * points[rows].var(axis=0).sum() for rows in clusters)


def timed(
    work: Callable[[], Result], repeats: int = 3, before: Callable[[], object] = lambda: None
) -> tuple[Timing, Result]:
    """The best of up to `repeats` times, and the last result. `before` precedes each, untimed."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < _ENOUGH_SECONDS:
        result = None  # frees the last one
        before()
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    best = Timing(min(times))
    best.times = times
    return best, result


def timed_peer(work: Callable[[], Result], repeats: int = 3) -> tuple[Timing, Result]:
    """As `timed`, with every thread for BLAS and OpenMP. Our own code leaves BLAS one."""
    with threadpool_limits(os.cpu_count()):
        seconds, result = timed(work, repeats)
    seconds.had_every_thread = True
    return seconds, result
