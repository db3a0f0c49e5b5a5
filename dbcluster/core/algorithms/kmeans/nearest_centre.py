"""Each row's nearest centre, as a float64 search would find it, at the speed of float32.

|x - c|^2 is |x|^2 - 2 x.c + |c|^2, so one float32 matrix product gives the distances from a block
of rows to all centres. Allowing for its rounding turns them into lower and upper bounds. Where one
centre's upper bound is under every other's lower bound, that centre is the nearest. The few near
ties that remain are measured in float64.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.labellers import Labeller
from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels, Singles
from dbcluster.core.geometry.neighbours.float32_bounds import UNDERFLOW, float32_error
from dbcluster.core.geometry.space import Space, squared_distance
from dbcluster.runtime.jit import fast_kernel, kernel
from dbcluster.runtime.rowwise import CHUNK_ROWS, per_row
from dbcluster.runtime.simd import SINGLE_LANES, aligned_zeros, copy_into, multiply

# Rows in one product. With a power of two, a row's values would compete for one set of the cache.
BLOCK_ROWS = 240
# From this many columns, rows are converted as they lie.
_WIDE = 48
# Up to this many, it takes longer to transpose wide rows than to multiply them.
_FEW_CENTRES = 48
_OVERFLOW = 1e30


class Float32Centres(NamedTuple):
    """The centres c as (centre - origin) / unit, which lies within 1 and so suits float32."""

    table: Singles  # (k padded to a multiple of 4, columns + 1): -2c, then |c|^2 rounded down
    origin: Floats
    unit: float


class DistanceBounds(NamedTuple):
    """DistanceBounds on a block's squared distances, in the units of `Float32Centres`.

    `scores[j, i] + row_terms[i]` is a lower bound for centre j and row i.
    """

    scores: Singles  # (centres, rows): |c|^2 - 2 x.c
    row_terms: Floats  # |x|^2, rounded down
    labels: Labels  # the centre with the lowest score
    lowest: Singles  # that score
    second: Singles  # the next lowest
    upper_bounds: Floats  # for the centre with the lowest score


@dataclass(frozen=True)
class NearestCentre(Labeller, rule="nearest_centre"):
    """Searches as the fit does, so that the fit's own rows get the same labels again."""

    def label(self, space: Space) -> Labels:
        if len(self.labels) == 0:  # forget() can remove every anchor
            return np.full(space.n_rows, NOISE, np.int32)
        nearest = nearest_centres(space.points, self.anchors)
        return per_row(self.labels.take, nearest, dtype=np.int32)


def nearest_centres(points: Floats, centres: Floats) -> Labels:
    """The nearest centre of each row, and the later on a tie."""
    centres = np.ascontiguousarray(centres, dtype=np.float64)
    centres32 = float32_centres(centres, column_medians(centres))
    return per_row(
        lambda chunk: label_chunk(np.ascontiguousarray(chunk, np.float64), centres, centres32),
        points,
        dtype=np.int32,
        size=chunk_rows(*centres.shape),
    )


def chunk_rows(k: int, n_columns: int) -> int:
    """Rows in a chunk: enough to outweigh the cost of a task and of the k sums that it returns."""
    return min(CHUNK_ROWS, max(32 * k, 2**25 // (k * (n_columns + 8))))


@kernel
def label_chunk(points: Floats, centres: Floats, centres32: Float32Centres) -> Labels:
    rows, out = np.empty(BLOCK_ROWS, np.int64), np.empty(len(points), np.int32)
    for start in range(0, len(points), BLOCK_ROWS):
        size = min(BLOCK_ROWS, len(points) - start)
        for i in range(size):
            rows[i] = start + i
        labels, _ = nearest_in_block(points, rows[:size], centres, centres32)
        for i in range(size):
            out[start + i] = labels[i]
    return out


@kernel
def nearest_in_block(
    points: Floats, rows: Ints, centres: Floats, centres32: Float32Centres
) -> tuple[Labels, Floats]:
    """Each row's nearest centre, and a margin by which every other is at least farther."""
    scores, row_terms, labels, _, second, upper_bounds = distance_bounds(points, rows, centres32)
    margins = np.empty(len(rows))
    for i in range(len(rows)):
        other, own = np.float32(second[i] + row_terms[i]), np.float32(upper_bounds[i])
        margins[i] = (np.sqrt(other) - np.sqrt(own)) * centres32.unit
    for i in range(len(rows)):
        if not margins[i] > 0:
            labels[i], margins[i] = _settle_near_tie(
                points, rows[i], centres, labels[i], scores[:, i], row_terms[i], centres32.unit
            )
    return labels, margins


@kernel
def _settle_near_tie(
    points: Floats,
    row: int,
    centres: Floats,
    guess: int,
    scores: Singles,
    row_term: float,
    unit: float,
) -> tuple[int, float]:
    """The label and margin of a near tie, measuring each centre that the bounds don't rule out.

    Not a `fast_kernel`, so that a tie falls the same way on every machine.
    """
    label, own, other = guess, squared_distance(points, row, centres, guess), np.inf
    for j in range(len(centres)):
        if j == guess:
            continue
        squared = (scores[j] + row_term) * unit * unit
        if not squared > own:
            squared = squared_distance(points, row, centres, j)
        if squared < own or (squared == own and j > label):
            label, own, other = j, squared, min(own, other)
        else:
            other = min(other, squared)
    return label, math.sqrt(other) * (1 - 1e-12) - math.sqrt(own)


def column_medians(points: Floats) -> Floats:
    """Each column's median: an origin that outliers cannot pull away from the other rows."""
    half = len(points) // 2
    return np.partition(points, half, axis=0)[half].copy()


def float32_centres(centres: Floats, origin: Floats) -> Float32Centres:
    table = np.zeros(((len(centres) + 3) // 4 * 4, len(origin) + 1), np.float32)
    return Float32Centres(table, origin, _fill_table(centres, origin, table))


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
def distance_bounds(points: Floats, rows: Ints, centres32: Float32Centres) -> DistanceBounds:
    """A row too large for float32 gets lower bounds of minus infinity, which rule nothing out."""
    if points.shape[1] < _WIDE:
        columns, norms = _float32_columns(points, rows, centres32.origin, 1 / centres32.unit)
        scores = np.dot(centres32.table, columns)
    else:
        scores, norms = _wide_scores(points, rows, centres32)
    labels, lowest, second = _two_lowest(scores)
    rounding = float32_error(points.shape[1])
    row_terms, upper_bounds = np.empty(len(rows)), np.empty(len(rows))
    # The rounding error grows with |c|^2, which is at most 2 |x|^2 + 2 |x - c|^2.
    allowance = 1 + 6 * rounding
    for i in range(len(rows)):
        row_terms[i] = norms[i] * (1 - rounding) - UNDERFLOW if norms[i] < _OVERFLOW else -np.inf
        upper_bounds[i] = (lowest[i] + norms[i] * allowance + UNDERFLOW) * allowance
    return DistanceBounds(scores, row_terms, labels, lowest, second, upper_bounds)


@kernel
def _wide_scores(points: Floats, rows: Ints, centres32: Float32Centres) -> tuple[Singles, Singles]:
    """The scores and the rows' squared lengths. A few rows at a time stay in the cache."""
    table, origin, unit = centres32
    if len(table) <= min(_FEW_CENTRES, points.shape[1] // 3):
        singles, norms = _float32_rows(points, rows, origin, 1 / unit)
        return _products(table, singles), norms
    scores, norms = np.empty((len(table), len(rows)), np.float32), np.empty(len(rows), np.float32)
    columns = aligned_zeros(table.shape[1], SINGLE_LANES, np.float32)
    products = aligned_zeros(len(table), SINGLE_LANES, np.float32)
    for start in range(0, len(rows), SINGLE_LANES):
        singles, lengths = _float32_rows(
            points, rows[start : start + SINGLE_LANES], origin, 1 / unit
        )
        copy_into(singles.T, columns)
        multiply(table, columns, products)
        for i in range(len(singles)):
            norms[start + i] = lengths[i]
        for j in range(len(table)):
            for i in range(len(singles)):
                scores[j, np.uint64(start + i)] = products[j, i]
    return scores, norms


@fast_kernel
def _float32_rows(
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
def _float32_columns(
    points: Floats, rows: Ints, origin: Floats, scale: float
) -> tuple[Singles, Singles]:
    """As `_float32_rows`, transposed."""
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
    labels = np.empty(size, np.int32)
    lowest, second = np.empty(size, np.float32), np.empty(size, np.float32)
    for i in range(size):
        labels[i], lowest[i], second[i] = 0, np.inf, np.inf
    for four in range(len(scores) // 4):  # four centres at a time save loads and stores
        for i in range(size):
            label, low, next_low = labels[i], lowest[i], second[i]
            for step in range(4):
                j = np.uint32(4 * four + step)
                score = scores[j, i]
                loser = low if low > score else score
                next_low = loser if loser < next_low else next_low
                label = np.int32(j) if score < low else label
                low = score if score < low else low
            labels[i], lowest[i], second[i] = label, low, next_low
    return labels, lowest, second
