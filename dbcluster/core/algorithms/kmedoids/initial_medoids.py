"""The medoids that a search starts from."""

import numpy as np

from dbcluster.core.algorithms.kmedoids.working_set import WorkingSet, distance_rows
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import fast_kernel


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
        is_uniform = uniform or not chosen
        row = waiting.pop() if waiting else _draw(nearest_distances, space.weights, is_uniform, rng)
        distance_rows(space, columns, np.array([row]), to_row)
        # A row of only missing values is far from itself, and can be no medoid.
        if nearest_distances[row] > 0 and to_row[0, row] == 0:
            chosen.append(row)
            np.minimum(nearest_distances, to_row[0], out=nearest_distances)
        nearest_distances[row] = 0.0
    return np.array(chosen, dtype=np.int64)


def _draw(
    nearest_distances: Floats, weights: Floats, uniform: bool, rng: np.random.Generator
) -> int:
    open_rows = np.flatnonzero(nearest_distances)
    if uniform:
        return int(open_rows[rng.integers(len(open_rows))])
    odds = nearest_distances * weights if len(weights) else nearest_distances
    totals = np.cumsum(odds[open_rows])
    return int(open_rows[np.searchsorted(totals[:-1], rng.random() * totals[-1])])


def build_medoids(working_set: WorkingSet, k: int) -> Ints:
    """PAM's BUILD phase: each medoid in turn is the row that lowers the cost most.

    As `draw_medoids`, it gives fewer than k only where there are no more.
    """
    rows = np.arange(len(working_set.rows))
    matrix = np.empty((len(rows), len(rows)))
    distance_rows(working_set.space, working_set.columns, rows, matrix)
    nearest_distances, chosen = np.full(len(rows), np.inf), list[int]()
    weights = working_set.weights
    while len(chosen) < k and (row := _best_addition(matrix, weights, nearest_distances)) >= 0:
        chosen.append(row)
        np.minimum(nearest_distances, matrix[row], out=nearest_distances)
    return np.array(chosen, dtype=np.int64)


@fast_kernel
def _best_addition(matrix: Floats, weights: Floats, nearest_distances: Floats) -> int:
    """The row that leaves the least cost, and the later on a tie; -1 if none can be a medoid."""
    best, least = -1, np.inf
    for row in range(len(matrix)):
        if nearest_distances[row] > 0 and matrix[row, row] == 0:
            cost = 0.0
            for other in range(len(matrix)):
                distance, nearest = matrix[row, other], nearest_distances[other]
                cost += weights[other] * (distance if distance < nearest else nearest)
            if cost <= least * (1 + 1e-13):
                best, least = row, cost
    return best
