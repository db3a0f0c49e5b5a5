"""Prepared rows, and the distances between them."""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.weights import NO_WEIGHTS, effective_rows, keep_weights, take_weights
from dbcluster.runtime.jit import fast_kernel, inline, kernel
from dbcluster.runtime.rowwise import keep_rows

EUCLIDEAN, MANHATTAN, COSINE, HAVERSINE, GOWER, PRECOMPUTED = range(6)
METRICS = {
    "euclidean": EUCLIDEAN,
    "manhattan": MANHATTAN,
    "cosine": COSINE,
    "haversine": HAVERSINE,
    "gower": GOWER,
    "precomputed": PRECOMPUTED,
}
EARTH_RADIUS_METRES = 6_371_008.8
NO_TABLE = np.empty((0, 0))


class Space(NamedTuple):
    """Rows as C-contiguous points, with what it takes to measure between them.

    - euclidean, manhattan: finite coordinates.
    - cosine, haversine: unit vectors, so both rank pairs as the Euclidean distance does.
    - gower: NaN is missing; `table` holds each column's weight, then 1 where it is a category.
    - precomputed: a point is one number, its row in the square matrix `table`.
    """

    points: Floats
    metric: int = EUCLIDEAN
    table: Floats = NO_TABLE
    weights: Floats = NO_WEIGHTS  # of the rows; none means 1 each

    @property
    def n_rows(self) -> int:
        return len(self.points)

    @property
    def is_weighted(self) -> bool:
        return len(self.weights) > 0

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum()) if self.is_weighted else self.n_rows

    @property
    def effective_rows(self) -> float:
        return effective_rows(self.weights) if self.is_weighted else self.n_rows

    @property
    def has_coordinates(self) -> bool:
        """Whether points can be averaged, so that a cluster can have a centre."""
        return self.metric not in (GOWER, PRECOMPUTED)

    @property
    def is_spherical(self) -> bool:
        return self.metric in (COSINE, HAVERSINE)

    def take(self, rows: Ints | Bools) -> "Space":
        """A copy in memory, which suits a sample."""
        return self._replace(points=self.points[rows], weights=take_weights(self.weights, rows))

    def keep(self, mask: Bools) -> "Space":
        """A copy that lies where the points do, which suits any number of rows."""
        return self._replace(
            points=keep_rows(self.points, mask), weights=keep_weights(self.weights, mask)
        )

    def with_points(self, points: Floats) -> "Space":
        """Other rows, unweighted, under the same distance."""
        return Space(points, self.metric, self.table)


def given_distances(matrix: Floats) -> Space:
    return Space(np.arange(len(matrix), dtype=np.float64)[:, None].copy(), PRECOMPUTED, matrix)


@inline
def from_squared(metric: int, squared: float) -> float:
    """The euclidean, cosine or haversine distance for a squared straight-line one."""
    if metric == COSINE:
        return 0.5 * squared
    if metric == HAVERSINE:
        return 2 * EARTH_RADIUS_METRES * math.asin(min(1.0, 0.5 * math.sqrt(squared)))
    return math.sqrt(squared)


@inline
def squared_distance(
    points: Floats, row: int | np.integer, others: Floats, other: int | np.integer
) -> float:
    """The squared straight-line distance; a `kernel` sums it in column order."""
    squared = 0.0
    for f in range(points.shape[1]):
        squared += (points[row, f] - others[other, f]) ** 2
    return squared


@inline
def _gower_term(a: float, b: float, is_category: float) -> float:
    return (1.0 if a != b else 0.0) if is_category else abs(a - b)


@fast_kernel
def distance(metric: int, table: Floats, a: Floats, b: Floats) -> float:
    """The distance between two points."""
    if metric == PRECOMPUTED:
        return table[int(a[0]), int(b[0])]
    total = 0.0
    if metric == GOWER:
        weight = 0.0
        for f in range(len(a)):
            if not math.isnan(a[f] + b[f]):
                total += table[0, f] * _gower_term(a[f], b[f], table[1, f])
                weight += table[0, f]
        return total / weight if weight > 0 else 1.0
    if metric == MANHATTAN:
        for f in range(len(a)):
            total += abs(a[f] - b[f])
        return total
    for f in range(len(a)):
        total += (a[f] - b[f]) ** 2
    return from_squared(metric, total)


@kernel
def squared_distances(point: Floats, columns: Floats, start: int, out: Floats) -> None:
    """Squared straight-line distances to rows `start` onward of `columns` (points.T, copied)."""
    stop = start + len(out)
    out[:] = 0.0
    n_fours = len(point) // 4 * 4
    for f in range(0, n_fours, 4):  # four columns a pass keep `out` in registers
        a, b, c, d = point[f], point[f + 1], point[f + 2], point[f + 3]
        xa, xb = columns[f, start:stop], columns[f + 1, start:stop]
        xc, xd = columns[f + 2, start:stop], columns[f + 3, start:stop]
        for j in range(len(out)):
            out[j] += ((xa[j] - a) ** 2 + (xb[j] - b) ** 2) + ((xc[j] - c) ** 2 + (xd[j] - d) ** 2)
    for f in range(n_fours, len(point)):
        a, xa = point[f], columns[f, start:stop]
        for j in range(len(out)):
            out[j] += (xa[j] - a) ** 2


@kernel
def distances(
    metric: int, table: Floats, point: Floats, columns: Floats, start: int, out: Floats
) -> None:
    """Distances to rows `start` onward of `columns` (points.T, copied), as many as fill `out`."""
    stop = start + len(out)
    if metric == PRECOMPUTED:
        for j in range(len(out)):
            out[j] = table[int(point[0]), int(columns[0, start + j])]
    elif metric == GOWER:
        _gower_distances(table, point, columns, start, out)
    elif metric == MANHATTAN:
        out[:] = 0.0
        for f in range(len(point)):
            a, xa = point[f], columns[f, start:stop]
            for j in range(len(out)):
                out[j] += abs(xa[j] - a)
    elif metric == EUCLIDEAN:  # the roots vectorise only where the metric is a constant
        squared_distances(point, columns, start, out)
        for j in range(len(out)):
            out[j] = from_squared(EUCLIDEAN, out[j])
    else:
        squared_distances(point, columns, start, out)
        for j in range(len(out)):
            out[j] = from_squared(metric, out[j])


@kernel
def _gower_distances(
    table: Floats, point: Floats, columns: Floats, start: int, out: Floats
) -> None:
    out[:] = 0.0
    weights = np.zeros(len(out))
    for f in range(len(point)):
        a, xa = point[f], columns[f, start : start + len(out)]
        weight, is_category = table[0, f], table[1, f]
        if math.isnan(a):
            continue
        for j in range(len(out)):
            present = xa[j] == xa[j]
            out[j] += weight * _gower_term(a, xa[j], is_category) if present else 0.0
            weights[j] += weight if present else 0.0
    for j in range(len(out)):
        out[j] = out[j] / weights[j] if weights[j] > 0 else 1.0
