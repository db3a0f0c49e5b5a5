"""Bounds on squared distances from float32 matrix products, which are quick over many columns.

They use |x - y|^2 = |x|^2 + |y|^2 - 2 x.y, with room for the worst rounding. A bound only spares
work: any pair that it leaves in doubt is measured exactly.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Singles
from dbcluster.core.geometry.neighbours.reduced_distance import point_rdists, rdist_table
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import ZERO, inline, kernel, step

_MIN_ROWS = 256
_MIN_COLUMNS = 12
_SAMPLE_SIZE = 1024
_LARGEST = 1e15  # sums of products of larger values could overflow float32
UNDERFLOW = 1e-30  # covers products too small for float32


class Float32Copy(NamedTuple):
    """Points with their centred float32 copy.

    `lows` and `highs` bound each squared norm. So the squared distance of a pair lies between
    `lows[i] + lows[j]` and `highs[i] + highs[j]`, less twice the product of their `singles`.
    """

    points: Floats
    singles: Singles
    lows: Floats
    highs: Floats

    def take(self, rows: Ints | slice) -> "Float32Copy":
        return Float32Copy(self.points[rows], self.singles[rows], self.lows[rows], self.highs[rows])


def float32_helps(space: Space) -> bool:
    n_rows, n_columns = space.points.shape
    return rdist_table(space) is None and n_rows >= _MIN_ROWS and n_columns >= _MIN_COLUMNS


def common_origin(points: Floats) -> Floats:
    """The origin for copies that will be compared. Outliers don't move a median."""
    return np.median(points[:: 1 + len(points) // _SAMPLE_SIZE], axis=0)


@inline
def float32_error(n_columns: int) -> float:
    """Bounds the float32 error of a squared distance, as a share of |x|^2 + |y|^2."""
    return (n_columns + 8) * 2.0**-23  # twice the worst that the roundings can add up to


@kernel
def float32_copy(points: Floats, centre: Floats) -> Float32Copy:
    n_rows, n_columns = points.shape
    singles = np.empty((n_rows, n_columns), np.float32)
    lows, highs = np.empty(n_rows), np.empty(n_rows)
    error = float32_error(n_columns)
    for i in range(n_rows):
        norm = 0.0
        for f in range(n_columns):
            value = points[i, f] - centre[f]
            singles[i, f] = value if abs(value) < _LARGEST else 0.0
            norm += value * value
        slack = error * norm + UNDERFLOW
        is_safe = norm < _LARGEST**2
        lows[i], highs[i] = (norm - slack, norm + slack) if is_safe else (-np.inf, np.inf)
    return Float32Copy(points, singles, lows, highs)


def products(a: Float32Copy, b: Float32Copy) -> Singles:
    return a.singles @ b.singles.T


@step
def exact_rdist(point: Floats, other: Floats, out: Floats) -> float:
    """The rdist as every other search rounds it. `out` holds one number."""
    point_rdists(ZERO, None, point, other.reshape((len(other), 1)), ZERO, out)
    return out[0]
