"""The kernels that split a cluster by growing a splinter group."""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import Space, distances
from dbcluster.runtime.jit import ZERO, fast_kernel, kernel

_TIE = 1e-11  # of the largest mean distance: what is closer than this differs only by rounding
_MOST_SHRINKAGE = 256  # sums that subtraction has shrunk this much have lost digits: add them anew
BATCH_ROWS = 256  # rows in a cluster that is split to the end in one call, and moves in one call


class Division(NamedTuple):
    """A cluster is a range of positions, and a split is named by the position that it cuts at."""

    rows: Ints  # ascending within a cluster
    copies: Floats  # by row, not by position: how many equal rows it stands for
    sums: Floats  # of the distances to the row's own cluster
    exact_sums: Floats  # at a cluster's start: its largest sum when last added up anew
    starts: Ints  # of the cluster that was split here
    stops: Ints
    spans: Floats  # the largest distance from the splinter group to a row of the cluster


class _Split(NamedTuple):
    """A cluster that is being split, with one entry per row."""

    rows: Ints
    copies: Floats
    sums: Floats
    columns: Floats
    to_splinter: Floats  # the sum of the distances to the splinter group
    has_left: Floats  # -inf once the row has moved, else 0
    gains: Floats
    farthest: Floats  # the largest distance to the splinter group


@fast_kernel
def _total(values: Floats, copies: Floats) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j] * copies[j]
    return total


@kernel
def sum_distances(
    space: Space, rows: Ints, copies: Floats, columns: Floats, sums: Floats, start: int, stop: int
) -> None:
    """Fill `sums[start:stop]` with distances to the other `rows`, a cached block at a time."""
    width = min(2048, 32 + 100_000 // len(columns))
    block = np.empty(width)
    sums[start:stop] = 0.0
    for first in range(0, columns.shape[1], width):
        out = block[: min(width, columns.shape[1] - first)]
        for i in range(start, stop):
            distances(space.metric, space.table, space.points[rows[i]], columns, first, out)
            if first <= i < first + width:
                out[i - first] = 0.0  # under gower, a row with no values is 1 from itself
            sums[i] += _total(out, copies[first:])


@kernel
def split_to_the_end(space: Space, division: Division, start: int, stop: int) -> None:
    ends = np.full(stop - start, stop)  # of the cluster that starts at each position
    for first in range(start, stop):
        while ends[first - start] - first > 1:
            split = start_split(space, division, first, ends[first - start])
            grow_splinter(space, split, ZERO)
            cut = finish_split(division, split, first)
            ends[cut - start], ends[first - start] = ends[first - start], cut


@kernel
def start_split(space: Space, division: Division, start: int, stop: int) -> _Split:
    rows, sums = division.rows[start:stop], division.sums[start:stop]
    copies, columns = np.empty(len(rows)), np.empty((space.points.shape[1], len(rows)))
    for j in range(len(rows)):
        copies[j] = division.copies[rows[j]]
        for f in range(len(columns)):
            columns[f, j] = space.points[rows[j], f]
    if _largest(sums) * _MOST_SHRINKAGE < division.exact_sums[start]:
        sum_distances(space, rows, copies, columns, sums, ZERO, len(rows))
        division.exact_sums[start] = _largest(sums)
    size = len(rows)
    return _Split(
        rows, copies, sums, columns, np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    )


@kernel
def grow_splinter(space: Space, split: _Split, n_moved: int) -> bool:
    """Move the next rows to a splinter group of `n_moved`, and tell if more may follow."""
    rows, copies, sums, columns, to_splinter, has_left, gains, farthest = split
    n_rows, total, moved = len(rows), 0.0, 0.0  # `total` and `moved` count equal rows too
    for j in range(n_rows):
        total += copies[j]
        moved += copies[j] if has_left[j] else 0.0
    out, tie = np.empty(n_rows), _TIE * _largest(sums) / total
    for size in range(n_moved + 1, n_moved + 1 + BATCH_ROWS):
        leaving = (
            _first_best(gains, tie, tie) if size > 1 else _first_best(sums, -np.inf, tie * total)
        )
        if leaving < 0 or size == n_rows:
            return False
        has_left[leaving] = -np.inf
        distances(space.metric, space.table, space.points[rows[leaving]], columns, ZERO, out)
        out[leaving] = 0.0
        n_leaving = copies[leaving]
        moved += n_leaving
        per_moved, per_other = 1 / moved, 1 / max(total - moved - 1, 1.0)
        for j in range(n_rows):
            to_splinter[j] += n_leaving * out[j]
            farthest[j] = max(farthest[j], out[j])
            to_rest = sums[j] - to_splinter[j]
            gains[j] = to_rest * per_other - to_splinter[j] * per_moved + has_left[j]
    return True


@kernel
def finish_split(division: Division, split: _Split, start: int) -> int:
    """Move the splinter group to the front of its cluster, and return where it ends."""
    cut = start + _partition(split.rows, split.sums, split.to_splinter, split.has_left)
    division.starts[cut], division.stops[cut] = start, start + len(split.rows)
    division.spans[cut] = _largest(split.farthest)
    division.exact_sums[cut] = division.exact_sums[start]
    return cut


@kernel
def _first_best(values: Floats, floor: float, tie: float) -> int:
    """Where the largest value above `floor` is, or -1. A later one must win by over `tie`."""
    best = -1
    for first in range(0, len(values), 64):
        block = values[first : first + 64]
        any_above = False
        for j in range(len(block)):  # a vectorised test, which mostly spares the slow loop
            any_above |= block[j] > floor
        if any_above:
            for j in range(len(block)):
                if block[j] > floor:
                    best, floor = first + j, block[j] + tie
    return best


@kernel
def _largest(values: Floats) -> float:
    return values[_first_best(values, -np.inf, 0.0)]


@kernel
def _partition(rows: Ints, sums: Floats, to_splinter: Floats, has_left: Floats) -> int:
    """Put the rows that left first, each side in order and with its own sums. Counts them."""
    old_rows, old_sums = rows.copy(), sums.copy()
    n_moved = 0
    for j in range(len(rows)):
        if has_left[j]:
            rows[n_moved], sums[n_moved] = old_rows[j], to_splinter[j]
            n_moved += 1
    at = n_moved
    for j in range(len(rows)):
        if not has_left[j]:
            rows[at], sums[at] = old_rows[j], old_sums[j] - to_splinter[j]
            at += 1
    return n_moved


@kernel
def diameters(division: Division) -> Floats:
    """Each pair of a cluster is parted by its split or by a later one inside it."""
    heights = np.empty(len(division.rows) - 1)
    for cut in range(1, len(division.rows)):
        heights[cut - 1] = _largest(division.spans[division.starts[cut] + 1 : division.stops[cut]])
    return heights
