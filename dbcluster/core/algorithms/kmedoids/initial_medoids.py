"""The medoids that a search starts from."""

import numpy as np

from dbcluster.core.algorithms.kmedoids.working_set import distance_rows
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import Space


def draw_medoids(
    space: Space, columns: Floats, k: int, given: Ints, uniform: bool, rng: np.random.Generator
) -> Ints:
    """Up to k rows, no two at distance 0: fewer only where there are no more.

    The `given` rows come first. The rest are drawn in proportion to their distance from the
    nearest so far, which is k-means++ for a sum of distances, or uniformly.
    """
    nearest_distances = np.full(space.n_rows, np.inf)
    to_row = np.empty((1, space.n_rows))
    waiting, chosen = given.tolist()[::-1], list[int]()
    while len(chosen) < k and nearest_distances.any():
        row = waiting.pop() if waiting else _draw(nearest_distances, uniform or not chosen, rng)
        distance_rows(space, columns, np.array([row]), to_row)
        # A row of only missing values is far from itself, and can be no medoid.
        if nearest_distances[row] > 0 and to_row[0, row] == 0:
            chosen.append(row)
            np.minimum(nearest_distances, to_row[0], out=nearest_distances)
        nearest_distances[row] = 0.0
    return np.array(chosen, dtype=np.int64)


def _draw(nearest_distances: Floats, uniform: bool, rng: np.random.Generator) -> int:
    open_rows = np.flatnonzero(nearest_distances)
    if uniform:
        return int(open_rows[rng.integers(len(open_rows))])
    totals = np.cumsum(nearest_distances[open_rows])
    return int(open_rows[np.searchsorted(totals[:-1], rng.random() * totals[-1])])
