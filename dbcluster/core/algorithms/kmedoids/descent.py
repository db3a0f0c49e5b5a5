"""One fit: passes of swaps, from a start until none helps."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.clustering import Iteration, ratio_stalled
from dbcluster.core.algorithms.kmedoids.arena import Arena
from dbcluster.core.algorithms.kmedoids.swaps import (
    distance_rows,
    make_swaps,
    price_swaps,
    start_state,
)
from dbcluster.core.data.arrays import Ints
from dbcluster.core.data.progress import Progress, part
from dbcluster.options import Options
from dbcluster.runtime.threads import map_ranges

_FIRST_BLOCK, _LARGEST_BLOCK = 64, 2_048  # candidates that are priced against the same medoids
_TASK_PAIRS = 400_000
_NEIGHBOURS = 24


@dataclass(frozen=True)
class Fit:
    medoids: Ints  # rows of the arena
    cost: float
    converged: bool
    iterations: tuple[Iteration, ...]


def descend(arena: Arena, starts: Ints, pool: Ints, options: Options, progress: Progress) -> Fit:
    """Each pass offers every row of `pool` as a medoid."""
    search = _Search(arena, starts)
    iterations: list[Iteration] = []
    converged = False
    while not converged and len(iterations) < options.max_iter:
        cost, labels = search.cost, search.state.nearest[0].copy()
        done = 1 - 0.25 ** len(iterations)
        n_swaps = search.run_pass(pool, part(progress, done, done + 0.75 * (1 - done)))
        iterations.append(search.measure(labels))
        converged = (
            n_swaps == 0
            or cost - search.cost < options.tol * cost
            or (options.stop == "ratio" and ratio_stalled(iterations))
        )
    return Fit(search.state.medoids, search.cost, converged, tuple(iterations))


class _Search:
    def __init__(self, arena: Arena, starts: Ints) -> None:
        self._space, self._columns = arena.space, arena.columns
        self.state = start_state(arena.space, starts)
        self._n_swaps = 0
        self._priced_at = np.full(arena.space.n_rows, -1)  # the count of swaps at the time
        self._visited = np.full((2, len(starts)), -1)  # each cluster's medoid and size

    @property
    def cost(self) -> float:
        return float(self.state.gaps[0].sum())

    def run_pass(self, pool: Ints, progress: Progress) -> int:
        """Gives the number of swaps."""
        before, start, size = self._n_swaps, 0, _FIRST_BLOCK
        while start < len(pool):
            # Small moves come first, as each late swap means pricing every row once more.
            swapped = self._offer(pool[start : start + size])
            while swapped:
                swapped = self._offer(self._neighbours())
            start, size = start + size, min(2 * size, _LARGEST_BLOCK)
            progress(min(start / len(pool), 1.0))
        return self._n_swaps - before

    def measure(self, labels_before: Ints) -> Iteration:
        medoids = self._space.take(self.state.medoids)

        def between(start: int, stop: int) -> float:
            lines = np.empty((stop - start, medoids.n_rows))
            distance_rows(medoids, self.state.medoid_columns, np.arange(start, stop), lines)
            return float(lines.sum())

        return Iteration(
            wcv=float(np.square(self.state.gaps[0]).sum()),
            bcv=sum(map_ranges(between, medoids.n_rows, 256)) / 2,
            moved=int((self.state.nearest[0] != labels_before).sum()),
        )

    def _offer(self, candidates: Ints) -> bool:
        """Prices the candidates on all threads, then swaps in those that help, best first."""
        candidates = candidates[self._priced_at[candidates] != self._n_swaps]
        self._priced_at[candidates] = self._n_swaps
        savings = np.empty(len(candidates))

        def price(start: int, stop: int) -> None:
            batch = slice(start, stop)
            price_swaps(self._space, self._columns, self.state, candidates[batch], savings[batch])

        map_ranges(price, len(candidates), max(_TASK_PAIRS // self._space.n_rows, 16))
        helpful = candidates[np.argsort(-savings, kind="stable")[: np.count_nonzero(savings)]]
        n_swaps = make_swaps(self._space, self._columns, self.state, helpful)
        self._n_swaps += n_swaps
        return n_swaps > 0

    def _neighbours(self) -> Ints:
        """The rows closest to the medoid, its duplicates aside, in each cluster that changed."""
        state, found = self.state, [np.empty(0, dtype=np.int64)]
        before, self._visited = self._visited, np.stack([state.medoids, np.diff(state.starts)])
        for place in np.flatnonzero((before != self._visited).any(axis=0)):
            start, stop = state.starts[place : place + 2]
            gaps = state.member_gaps[0, start:stop]
            apart = np.flatnonzero(gaps)
            count = min(_NEIGHBOURS, 1 + len(apart) // 8)
            if len(apart) > count:
                apart = apart[gaps[apart] <= np.partition(gaps[apart], count)[count]]
                apart = apart[np.argsort(gaps[apart], kind="stable")[:count]]
            found.append(state.members[start + apart])
        return np.concatenate(found)
