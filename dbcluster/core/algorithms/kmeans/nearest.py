"""Each row's nearest centre: screened in float32, with near ties settled in float64."""

import math

import numpy as np
from numpy.typing import NDArray

from dbcluster.core.arrays import Floats, Ints, Labels
from dbcluster.jit import inline, kernel
from dbcluster.threads import map_ranges

Singles = NDArray[np.float32]

# Rows screened at once. A power of two would put a row's values in the same cache set.
BLOCK = 240
_UNDERFLOW = 1e-30
_OVERFLOW = 1e30


def nearest_centres(points: Floats, centres: Floats) -> Labels:
    """The nearest centre of each row, and the later on a tie."""
    points = np.ascontiguousarray(points, dtype=np.float64)
    centres = np.ascontiguousarray(centres, dtype=np.float64)
    origin = middle(centres)
    table, scale = screening_table(centres, origin)
    labels = np.empty(len(points), np.int32)

    def label(start: int, stop: int) -> None:
        _label_rows(points[start:stop], centres, origin, table, scale, labels[start:stop])

    map_ranges(label, len(points), chunk_rows(*centres.shape))
    return labels


def chunk_rows(k: int, n_columns: int) -> int:
    """Rows that are worth a thread's while, and that dwarf the chunk's k sums."""
    return max(16 * k, min(2**16, 2**25 // (k * (n_columns + 8))))


def middle(points: Floats) -> Floats:
    """Each column's median: an origin that outliers cannot pull away from the other rows."""
    half = len(points) // 2
    return np.partition(points, half, axis=0)[half].copy()


@inline
def _rounding(n_columns: int) -> float:
    """Bounds the float32 error of a squared distance, as a share of |x|^2 + |c|^2."""
    return (n_columns + 8) * 2.0**-23


@kernel
def screening_table(centres: Floats, origin: Floats) -> tuple[Singles, float]:
    """Rows (-2c, |c|^2 less rounding) in fours, and the scale that brings each c within 1."""
    k, n_columns = centres.shape
    extent = 1e-150
    for j in range(k):
        for f in range(n_columns):
            extent = max(extent, abs(centres[j, f] - origin[f]))
    scale = 1.0 / extent
    table = np.zeros(((k + 3) // 4 * 4, n_columns + 1), np.float32)
    for j in range(k):
        norm = 0.0
        for f in range(n_columns):
            value = (centres[j, f] - origin[f]) * scale
            table[j, f] = -2 * value
            norm += value * value
        table[j, n_columns] = norm * (1 - _rounding(n_columns))
    for j in range(k, len(table)):
        table[j, n_columns] = np.inf
    return table, scale


@kernel
def _label_rows(
    points: Floats, centres: Floats, origin: Floats, table: Singles, scale: float, out: Labels
) -> None:
    rows = np.empty(BLOCK, np.int64)
    for start in range(0, len(points), BLOCK):
        size = min(BLOCK, len(points) - start)
        for i in range(size):
            rows[i] = start + i
        labels, _ = nearest_in_block(points, rows[:size], centres, origin, table, scale)
        for i in range(size):
            out[start + i] = labels[i]


@kernel
def nearest_in_block(
    points: Floats, rows: Ints, centres: Floats, origin: Floats, table: Singles, scale: float
) -> tuple[Labels, Floats]:
    """The rows' nearest centres, and margins by which every other centre is at least farther."""
    n_columns = points.shape[1]
    columns, norms = _single_columns(points, rows, origin, scale)
    # A score plus the row's floor is never above the scaled squared distance.
    scores = np.dot(table, columns)
    labels, lowest, second = _two_lowest(scores)
    rounding = _rounding(n_columns)
    floors, margins = np.empty(len(rows)), np.empty(len(rows))
    unit = 1 / scale
    for i in range(len(rows)):
        floors[i] = norms[i] * (1 - rounding) - _UNDERFLOW if norms[i] < _OVERFLOW else -np.inf
        # |c|^2 <= 2 |x|^2 + 2 |x - c|^2 bounds the error without a look at the centre.
        own = (lowest[i] + norms[i] * (1 + 6 * rounding) + _UNDERFLOW) * (1 + 6 * rounding)
        other = second[i] + floors[i]
        margins[i] = (np.sqrt(np.float32(other)) - np.sqrt(np.float32(own))) * unit
    for i in range(len(rows)):
        if not margins[i] > 0:
            labels[i], margins[i] = _settle(
                points[rows[i]], centres, scores, i, floors[i], unit, labels[i]
            )
    return labels, margins


@kernel
def _single_columns(
    points: Floats, rows: Ints, origin: Floats, scale: float
) -> tuple[Singles, Singles]:
    """The rows as centred float32 columns that end in 1, and their squared lengths."""
    n_columns = points.shape[1]
    columns = np.empty((n_columns + 1, len(rows)), np.float32)
    norms = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        for f in range(n_columns):
            columns[f, i] = (points[row, f] - origin[f]) * scale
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


@kernel
def _settle(
    point: Floats, centres: Floats, scores: Singles, i: int, floor: float, unit: float, guess: int
) -> tuple[int, float]:
    """The label and margin of a near tie, measuring each centre that the screen leaves open."""
    label, own, other = guess, squared_distance(point, centres[guess]), np.inf
    for j in range(len(centres)):
        if j == guess:
            continue
        squared = (scores[j, i] + floor) * unit * unit
        if not squared > own:
            squared = squared_distance(point, centres[j])
        if squared < own or (squared == own and j > label):
            label, own, other = j, squared, min(own, other)
        else:
            other = min(other, squared)
    return label, math.sqrt(other) * (1 - 1e-12) - math.sqrt(own)


@kernel
def squared_distance(a: Floats, b: Floats) -> float:
    """Summed in column order, so that a tie falls the same way on every machine."""
    total = 0.0
    for f in range(len(a)):
        total += (a[f] - b[f]) * (a[f] - b[f])
    return total
