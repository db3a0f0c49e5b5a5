"""Counting and linking by brute force, a block of pairs at a time, where a tree is no help."""

from collections.abc import Callable

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints, Singles
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.float32_bounds import (
    Screen,
    exact_gap,
    make_screen,
    products,
    screen_centre,
    screen_helps,
)
from dbcluster.core.geometry.neighbours.reduced_distance import gap_table, point_gaps
from dbcluster.core.geometry.neighbours.union_find import find, number_sets, unite, unite_in_threads
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import ZERO, kernel
from dbcluster.runtime.threads import map_ranges

BLOCK = 512

# Takes some rows and a block's first row, and marks the pairs that are neighbours.
Neighbours = Callable[[Ints, int], Bools]


def count_in_blocks(space: Space, reach: float, enough: int, progress: Progress) -> Ints:
    """By row, the rows within a gap of `reach`, itself included. Counting stops at `enough`."""
    neighbours = _neighbours(space, reach)
    counts = np.zeros(space.n_rows, np.int64)

    def count(first: int, stop: int) -> None:
        seekers = np.arange(first, stop)
        for start in [*range(first, space.n_rows, BLOCK), *range(0, first, BLOCK)]:
            is_near = neighbours(seekers, start)
            if start == first:
                np.fill_diagonal(is_near, True)  # gower puts a row with no values at 1 from itself
            counts[seekers] += is_near.view(np.uint8).sum(axis=1, dtype=np.uint16)
            seekers = seekers[counts[seekers] < enough]
            if not len(seekers):
                break
        progress(stop / space.n_rows)

    map_ranges(count, space.n_rows, BLOCK)
    return counts


def link_in_blocks(space: Space, reach: float, progress: Progress) -> Ints:
    """By row, a number from 0 shared by the rows that gaps of at most `reach` chain together."""
    neighbours = _neighbours(space, reach)

    def link_to_later_rows(parents: Ints, block: int) -> None:
        first = block * BLOCK
        for start in range(first, space.n_rows, BLOCK):
            rows = _unsettled(parents, first, start)
            if len(rows):
                _unite_marked(parents, rows, start, neighbours(rows, start))

    parents = np.arange(space.n_rows)
    unite_in_threads(parents, link_to_later_rows, -(-space.n_rows // BLOCK), progress)
    number_sets(parents)
    return parents


def _neighbours(space: Space, reach: float) -> Neighbours:
    if screen_helps(space):
        screen = make_screen(space.points, screen_centre(space.points))

        def screened(rows: Ints, start: int) -> Bools:
            a, b = screen.take(rows), screen.take(slice(start, start + BLOCK))
            return _mark_screened(a, b, products(a, b), reach)

        return screened

    def measured(rows: Ints, start: int) -> Bools:
        columns = space.points[start : start + BLOCK].T.copy()
        return _mark_measured(space.metric, gap_table(space), space.points[rows], columns, reach)

    return measured


@kernel
def _mark_measured(
    metric: int, table: Floats | None, points: Floats, columns: Floats, reach: float
) -> Bools:
    is_near, out = np.empty((len(points), columns.shape[1]), np.bool_), np.empty(columns.shape[1])
    for i in range(len(points)):
        point_gaps(metric, table, points[i], columns, ZERO, out)
        for j in range(len(out)):
            is_near[i, j] = out[j] <= reach
    return is_near


@kernel
def _mark_screened(a: Screen, b: Screen, dots: Singles, reach: float) -> Bools:
    is_near, out = np.empty(dots.shape, np.bool_), np.empty(1)
    for i in range(len(dots)):
        low_reach, high_reach, n_doubts = reach - a.lows[i], reach - a.highs[i], 0
        for j in range(dots.shape[1]):
            is_sure = b.highs[j] - 2.0 * dots[i, j] <= high_reach
            is_near[i, j] = b.lows[j] - 2.0 * dots[i, j] <= low_reach
            n_doubts += is_near[i, j] != is_sure
        for j in range(dots.shape[1] if n_doubts else 0):
            if is_near[i, j] & (b.highs[j] - 2.0 * dots[i, j] > high_reach):
                is_near[i, j] = exact_gap(a.points[i], b.points[j], out) <= reach
    return is_near


@kernel
def _unsettled(parents: Ints, first: int, start: int) -> Ints:
    """The rows of the block at `first` that are not yet in a set with all of that at `start`."""
    root = find(parents, start)
    for row in range(start, min(start + BLOCK, len(parents))):
        parents[row] = find(parents, row)
        root = root if parents[row] == root else -1
    rows, n_rows = np.empty(BLOCK, np.int64), 0
    for row in range(first, min(first + BLOCK, len(parents))):
        rows[n_rows] = row
        n_rows += find(parents, row) != root
    return rows[:n_rows]


@kernel
def _unite_marked(parents: Ints, rows: Ints, start: int, is_near: Bools) -> None:
    others = parents[start : start + is_near.shape[1]]
    for i in range(len(rows)):
        root, n_new = find(parents, rows[i]), 0
        for j in range(len(others)):
            n_new += is_near[i, j] & (others[j] != root)
        for j in range(len(others) if n_new else 0):
            if is_near[i, j]:
                unite(parents, root, start + j)
                others[j] = find(parents, root)
