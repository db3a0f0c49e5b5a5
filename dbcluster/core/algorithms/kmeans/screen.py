"""Lower bounds on squared distances, from one float32 matrix product."""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels, Singles
from dbcluster.core.geometry.neighbours.float32_bounds import UNDERFLOW, float32_error
from dbcluster.runtime.jit import fast_kernel, kernel

# Rows screened at once. A power of two would put a row's values in the same cache set.
BLOCK = 240
# From this many columns, rows are converted as they lie and the product transposes them.
_WIDE = 48
# Up to this many, BLAS takes longer to repack wide rows than to multiply them.
_FEW_CENTRES = 64
_OVERFLOW = 1e30


class Screen(NamedTuple):
    """Centres c, taken from `origin` in multiples of `unit`, which brings them within 1."""

    table: Singles  # rows (-2c, |c|^2 less rounding), padded to fours
    origin: Floats
    unit: float


class Bounds(NamedTuple):
    """For a block of rows, in the screen's units."""

    scores: Singles  # by centre and row; plus the row's floor, never above the squared distance
    floors: Floats
    places: Labels  # the centre with the lowest score
    lowest: Singles
    second: Singles
    ceilings: Floats  # never below the squared distance to that centre


def middle(points: Floats) -> Floats:
    """Each column's median: an origin that outliers cannot pull away from the other rows."""
    half = len(points) // 2
    return np.partition(points, half, axis=0)[half].copy()


def screen_for(centres: Floats, origin: Floats) -> Screen:
    table = np.zeros(((len(centres) + 3) // 4 * 4, len(origin) + 1), np.float32)
    return Screen(table, origin, _fill_table(centres, origin, table))


@kernel
def _fill_table(centres: Floats, origin: Floats, table: Singles) -> float:
    k, n_columns = centres.shape
    unit = 1e-150
    for j in range(k):
        for f in range(n_columns):
            unit = max(unit, abs(centres[j, f] - origin[f]))
    for j in range(k):
        norm = 0.0
        for f in range(n_columns):
            value = (centres[j, f] - origin[f]) / unit
            table[j, f] = -2 * value
            norm += value * value
        table[j, n_columns] = norm * (1 - float32_error(n_columns))
    for j in range(k, len(table)):
        table[j, n_columns] = np.inf
    return unit


@kernel
def screen_block(points: Floats, rows: Ints, screen: Screen) -> Bounds:
    """A row too far out for float32 gets a floor of minus infinity, which rules nothing out."""
    if points.shape[1] < _WIDE:
        columns, norms = _single_columns(points, rows, screen.origin, 1 / screen.unit)
        scores = np.dot(screen.table, columns)
    else:
        singles, norms = _single_rows(points, rows, screen.origin, 1 / screen.unit)
        few = len(screen.table) <= min(_FEW_CENTRES, points.shape[1] // 3)
        scores = _products(screen.table, singles) if few else np.dot(screen.table, singles.T)
    places, lowest, second = _two_lowest(scores)
    rounding = float32_error(points.shape[1])
    floors, ceilings = np.empty(len(rows)), np.empty(len(rows))
    # |c|^2 <= 2 |x|^2 + 2 |x - c|^2 bounds the error without a look at the centre.
    allowance = 1 + 6 * rounding
    for i in range(len(rows)):
        floors[i] = norms[i] * (1 - rounding) - UNDERFLOW if norms[i] < _OVERFLOW else -np.inf
        ceilings[i] = (lowest[i] + norms[i] * allowance + UNDERFLOW) * allowance
    return Bounds(scores, floors, places, lowest, second, ceilings)


@fast_kernel
def _single_rows(
    points: Floats, rows: Ints, origin: Floats, scale: float
) -> tuple[Singles, Singles]:
    """The rows in centred float32, each ending in 1, and their squared lengths."""
    n_columns = points.shape[1]
    singles = np.empty((len(rows), n_columns + 1), np.float32)
    norms = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        row, norm = np.uint64(rows[i]), 0.0
        for f in range(n_columns):
            value = (points[row, f] - origin[f]) * scale
            singles[i, f] = value
            norm += value * value
        singles[i, n_columns], norms[i] = 1, norm
    return singles, norms


@fast_kernel
def _products(table: Singles, singles: Singles) -> Singles:
    """`table @ singles.T`, in tiles of four centres and three rows that stay in registers."""
    out, last = np.empty((len(table), len(singles)), np.float32), len(singles) - 1
    for i in range(0, len(singles), 3):
        a, b, c = np.uint64(i), np.uint64(min(i + 1, last)), np.uint64(min(i + 2, last))
        for four in range(len(table) // 4):
            j = np.uint32(4 * four)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = np.float32(0)
            for f in range(singles.shape[1]):
                t0, t1, t2, t3 = table[j, f], table[j + 1, f], table[j + 2, f], table[j + 3, f]
                xa, xb, xc = singles[a, f], singles[b, f], singles[c, f]
                a0, a1, a2, a3 = a0 + xa * t0, a1 + xa * t1, a2 + xa * t2, a3 + xa * t3
                b0, b1, b2, b3 = b0 + xb * t0, b1 + xb * t1, b2 + xb * t2, b3 + xb * t3
                c0, c1, c2, c3 = c0 + xc * t0, c1 + xc * t1, c2 + xc * t2, c3 + xc * t3
            out[j, a], out[j + 1, a], out[j + 2, a], out[j + 3, a] = a0, a1, a2, a3
            out[j, b], out[j + 1, b], out[j + 2, b], out[j + 3, b] = b0, b1, b2, b3
            out[j, c], out[j + 1, c], out[j + 2, c], out[j + 3, c] = c0, c1, c2, c3
    return out


@kernel
def _single_columns(
    points: Floats, rows: Ints, origin: Floats, scale: float
) -> tuple[Singles, Singles]:
    """As `_single_rows`, transposed."""
    n_columns = points.shape[1]
    columns = np.empty((n_columns + 1, len(rows)), np.float32)
    norms = np.empty(len(rows), np.float32)
    for f in range(n_columns):  # outermost, so that the rows' waits for memory overlap
        centre = origin[f]
        for i in range(len(rows)):
            columns[f, i] = (points[np.uint64(rows[i]), f] - centre) * scale
    for i in range(len(rows)):
        columns[n_columns, i] = 1
        norms[i] = 0
    for f in range(n_columns):
        for i in range(len(rows)):
            norms[i] += columns[f, i] * columns[f, i]
    return columns, norms


@kernel
def _two_lowest(scores: Singles) -> tuple[Labels, Singles, Singles]:
    """Where each column's lowest score is, that score, and the next lowest."""
    size = scores.shape[1]
    places = np.empty(size, np.int32)
    lowest, second = np.empty(size, np.float32), np.empty(size, np.float32)
    for i in range(size):
        places[i], lowest[i], second[i] = 0, np.inf, np.inf
    for four in range(len(scores) // 4):  # four centres a pass keep the three in registers
        for i in range(size):
            place, low, next_low = places[i], lowest[i], second[i]
            for step in range(4):
                j = np.uint32(4 * four + step)
                score = scores[j, i]
                loser = low if low > score else score
                next_low = loser if loser < next_low else next_low
                place = np.int32(j) if score < low else place
                low = score if score < low else low
            places[i], lowest[i], second[i] = place, low, next_low
    return places, lowest, second
