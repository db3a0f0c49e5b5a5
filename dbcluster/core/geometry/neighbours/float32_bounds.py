"""Bounds on squared gaps from float32 matrix products, which are quick over many columns.

A bound only spares work: any pair that it leaves in doubt is measured exactly.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Singles
from dbcluster.core.geometry.neighbours.reduced_distance import gap_table, point_gaps
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import ZERO, inline, kernel, step

_MIN_ROWS = 256
_MIN_COLUMNS = 12
_SAMPLE_SIZE = 1024
_LARGEST = 1e15  # sums of products of larger values could overflow float32
UNDERFLOW = 1e-30  # covers products too small for float32


class Screen(NamedTuple):
    """Points with their centred float32 copy.

    A pair's gap lies between `lows[i] + lows[j]` and `highs[i] + highs[j]`, less twice
    the product of their copies.
    """

    points: Floats
    coarse: Singles
    lows: Floats
    highs: Floats

    def take(self, rows: Ints | slice) -> "Screen":
        return Screen(self.points[rows], self.coarse[rows], self.lows[rows], self.highs[rows])


def screen_helps(space: Space) -> bool:
    n_rows, n_columns = space.points.shape
    return gap_table(space) is None and n_rows >= _MIN_ROWS and n_columns >= _MIN_COLUMNS


def screen_centre(points: Floats) -> Floats:
    """The origin for screens that will be compared. Outliers don't move a median."""
    return np.median(points[:: 1 + len(points) // _SAMPLE_SIZE], axis=0)


@inline
def float32_error(n_columns: int) -> float:
    """Bounds the float32 error of a squared distance, as a share of |x|^2 + |y|^2."""
    return (n_columns + 8) * 2.0**-23  # twice the worst that the roundings can add up to


@kernel
def make_screen(points: Floats, centre: Floats) -> Screen:
    n_rows, n_columns = points.shape
    coarse = np.empty((n_rows, n_columns), np.float32)
    lows, highs = np.empty(n_rows), np.empty(n_rows)
    error = float32_error(n_columns)
    for i in range(n_rows):
        norm = 0.0
        for f in range(n_columns):
            value = points[i, f] - centre[f]
            coarse[i, f] = value if abs(value) < _LARGEST else 0.0
            norm += value * value
        slack = error * norm + UNDERFLOW
        is_safe = norm < _LARGEST**2
        lows[i], highs[i] = (norm - slack, norm + slack) if is_safe else (-np.inf, np.inf)
    return Screen(points, coarse, lows, highs)


def products(a: Screen, b: Screen) -> Singles:
    return a.coarse @ b.coarse.T


@step
def exact_gap(point: Floats, other: Floats, out: Floats) -> float:
    """The gap as every other search rounds it. `out` holds one number."""
    point_gaps(ZERO, None, point, other.reshape((len(other), 1)), ZERO, out)
    return out[0]
