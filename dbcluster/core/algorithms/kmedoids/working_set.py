"""The rows among which medoids are sought: all of them, or a weighted sample.

Where distances are costly and the rows are few, they are computed once and kept as a matrix.
"""

import math
from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.data.sampling import sample_rows
from dbcluster.core.data.weights import or_ones, with_mean_of_one
from dbcluster.core.geometry.neighbours.nearest import nearest_rows
from dbcluster.core.geometry.space import GOWER, PRECOMPUTED, Space, distances, given_distances
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_ranges

_MOST_ROWS = 20_000
_PASS_WORK = 1e10  # pairs of rows, times the work for one distance
_SAMPLE_ROWS = 10_000
_MATRIX_ROWS = 4_096
_MATRIX_COST = 32  # a cheaper distance is as quick to compute again as to look up
_ROWS_PER_MEDOID = 20
_MOST_SAMPLE_ROWS = 50_000
_LANDMARKS = 16
_TILE_BYTES = 2**18  # of rows, which stay in the cache while several are measured against them


@dataclass(frozen=True)
class WorkingSet:
    rows: Ints  # of the whole input, ascending
    space: Space
    columns: Floats  # the points transposed, which is how `distances` reads them
    weights: Floats  # in proportion to the rows that each stands for, with a mean of 1


def draw_working_set(
    space: Space, k: int, needed: Ints, rng: np.random.Generator, progress: Progress
) -> WorkingSet:
    """Enough rows for k medoids, with the `needed` ones among them."""
    rows, weights = _importance_sample(space, working_set_size(space, k), needed, rng)
    part = space if len(rows) == space.n_rows else space.take(rows)
    columns = part.points.T.copy()
    if not _keeps_matrix(space, len(rows)):
        return WorkingSet(rows, part, columns, weights)
    matrix = np.empty((len(rows), len(rows)))

    def fill(start: int, stop: int) -> None:
        distance_rows(part, columns, np.arange(start, stop), matrix[start:stop])
        progress(stop / len(rows))

    map_ranges(fill, len(rows), 64)
    known = given_distances(matrix)._replace(weights=part.weights)
    return WorkingSet(rows, known, known.points.T.copy(), weights)


def _importance_sample(
    space: Space, size: int, needed: Ints, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """About `size` rows, and their weights.

    Half of the chances go by weight alone, and half by the distance from a few random rows too. So
    a group that is small, but far enough to deserve a medoid, is not lost.
    """
    own = or_ones(with_mean_of_one(space.weights), space.n_rows)
    if size >= space.n_rows:
        return np.arange(space.n_rows), own
    _, far = nearest_rows(space.take(sample_rows(space.n_rows, _LANDMARKS, rng)), space.points)
    relative = far / (own * far).mean() if far.any() else np.ones(space.n_rows)
    chances = np.minimum(1, size / space.n_rows * own * (1 + relative) / 2)
    chances[needed] = 1
    rows = np.flatnonzero(rng.random(space.n_rows) < chances)
    weights = own[rows] / chances[rows]
    return rows, weights / weights.mean()


def working_set_size(space: Space, k: int) -> int:
    """All the rows where a pass over every pair is affordable, else the size of the sample."""
    affordable = min(int(math.sqrt(_PASS_WORK / distance_cost(space))), _MOST_ROWS)
    if space.n_rows <= max(affordable, _MATRIX_ROWS) or space.metric == PRECOMPUTED:
        return space.n_rows
    usual = _SAMPLE_ROWS if affordable >= _SAMPLE_ROWS else _MATRIX_ROWS * 3 // 4
    return min(space.n_rows, max(usual, min(_ROWS_PER_MEDOID * k, _MOST_SAMPLE_ROWS)))


def working_set_bytes(space: Space, n_rows: int) -> int:
    matrix = n_rows**2 if _keeps_matrix(space, n_rows) else 0
    return 8 * (matrix + 2 * n_rows * space.points.shape[1])


@kernel
def distance_rows(space: Space, columns: Floats, rows: Ints, out: Floats) -> None:
    """The distances from each of `rows` to every row."""
    n = columns.shape[1]
    tile = max(_TILE_BYTES // (8 * max(len(columns), 1)), 128)
    for start in range(0, n, tile):
        for i in range(len(rows)):
            piece = out[i, start : min(start + tile, n)]
            distances(space.metric, space.table, space.points[rows[i]], columns, start, piece)


def distance_cost(space: Space) -> int:
    """The work for one distance, in units of one column."""
    return 8 + space.points.shape[1] * (3 if space.metric == GOWER else 1)


def _keeps_matrix(space: Space, n_rows: int) -> bool:
    return n_rows <= _MATRIX_ROWS and distance_cost(space) >= _MATRIX_COST
