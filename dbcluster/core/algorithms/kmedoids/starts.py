"""The medoids that a fit starts from."""

import numpy as np

from dbcluster.core.algorithms.kmedoids.swaps import distance_rows
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import Space


def choose_starts(
    space: Space, columns: Floats, k: int, given: Ints, uniform: bool, rng: np.random.Generator
) -> Ints:
    """Up to k rows, no two at distance 0: fewer only where there are no more.

    The `given` rows come first. The rest are drawn in proportion to their distance from the
    nearest so far, which is k-means++ for a sum of distances, or uniformly.
    """
    gaps = np.full(space.n_rows, np.inf)
    line = np.empty((1, space.n_rows))
    waiting, chosen = given.tolist()[::-1], list[int]()
    while len(chosen) < k and gaps.any():
        row = waiting.pop() if waiting else _draw(gaps, uniform or not chosen, rng)
        distance_rows(space, columns, np.array([row]), line)
        if gaps[row] > 0 and line[0, row] == 0:  # a row of only missing values is far from itself
            chosen.append(row)
            np.minimum(gaps, line[0], out=gaps)
        gaps[row] = 0.0
    return np.array(chosen, dtype=np.int64)


def _draw(gaps: Floats, uniform: bool, rng: np.random.Generator) -> int:
    open_rows = np.flatnonzero(gaps)
    if uniform:
        return int(open_rows[rng.integers(len(open_rows))])
    totals = np.cumsum(gaps[open_rows])
    return int(open_rows[np.searchsorted(totals[:-1], rng.random() * totals[-1])])
