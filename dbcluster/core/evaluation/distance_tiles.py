"""Rectangles of a distance matrix, by matrix products where those are quicker.

For wide rows, |x - y|^2 = |x|^2 + |y|^2 - 2 x.y hands the work to BLAS. That form loses digits when
x and y are close, so those pairs are measured again from their differences.
"""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.geometry.space import (
    COSINE,
    EUCLIDEAN,
    Space,
    distances,
    from_squared,
    squared_distance,
)
from dbcluster.runtime.jit import fast_kernel, inline, kernel

_WIDE = 6  # columns from which a matrix product beats differences
# A squared distance below this share of the squared lengths has lost too many digits.
_CANCELLED = 1e-5


def uses_products(space: Space) -> bool:
    return space.metric in (EUCLIDEAN, COSINE) and space.points.shape[1] >= _WIDE


class DistanceTiles:
    """Rectangles of a space's distance matrix."""

    def __init__(self, space: Space) -> None:
        self._space = space
        if uses_products(space):
            self._centred = _near_origin(space.points)
            self._norms = np.einsum("ij,ij->i", self._centred, self._centred)
        else:
            self._columns = space.points.T.copy()

    def between(self, rows: range, columns: range) -> Floats:
        points, metric, table, _ = self._space
        down, across = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
        if uses_products(self._space):
            tile: Floats = self._centred[down] @ self._centred[across].T
            _finish_products(metric, points, self._norms, rows.start, columns.start, tile)
        else:
            tile = np.empty((len(rows), len(columns)))
            _fill_distances(metric, table, points[down], self._columns, columns.start, tile)
        if rows.start == columns.start:
            np.fill_diagonal(tile, 0.0)
        return tile


def _near_origin(points: Floats) -> Floats:
    """Centred points, or the points themselves where a copy would save no digits."""
    few = points[:: 1 + len(points) // 64]
    mean = few.mean(axis=0)
    return points if mean @ mean < few.var(axis=0).sum() else points - mean


@kernel
def _fill_distances(
    metric: int, table: Floats, points: Floats, columns: Floats, start: int, tile: Floats
) -> None:
    for i in range(len(points)):
        distances(metric, table, points[i], columns, start, tile[i])


@fast_kernel
def _finish_products(
    metric: int, points: Floats, norms: Floats, top: int, left: int, tile: Floats
) -> None:
    """Turn dot products into distances, and redo from differences those that cancelled."""
    across = norms[left : left + tile.shape[1]]
    for i in range(len(tile)):
        line, norm = tile[i], norms[top + i]
        floor = _CANCELLED * norm
        if metric == EUCLIDEAN:  # the loop vectorises only where the metric is a constant
            n_cancelled = _finish_line(EUCLIDEAN, line, norm, across, floor)
        else:
            n_cancelled = _finish_line(COSINE, line, norm, across, floor)
        for j in range(len(line) if n_cancelled else 0):
            if line[j] < 0:
                line[j] = from_squared(metric, squared_distance(points, top + i, points, left + j))


@inline
def _finish_line(metric: int, line: Floats, norm: float, across: Floats, floor: float) -> int:
    """Leaves -1 where the squared distance is below `floor`, and counts those."""
    n_cancelled = 0
    for j in range(len(line)):
        squared = norm + across[j] - 2 * line[j]
        found = from_squared(metric, abs(squared))
        line[j] = -1.0 if squared < floor else found
        n_cancelled += squared < floor
    return n_cancelled
