"""Counting neighbours and linking core rows by brute force, where a tree is no help."""

from collections.abc import Callable

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints, Singles
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.float32_bounds import (
    Float32Copy,
    common_origin,
    exact_rdist,
    float32_copy,
    float32_helps,
    products,
)
from dbcluster.core.geometry.neighbours.reduced_distance import point_rdists, rdist_table
from dbcluster.core.geometry.neighbours.union_find import find, number_sets, unite, unite_in_threads
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import ZERO, kernel
from dbcluster.runtime.threads import map_ranges

BLOCK = 512

# Takes some rows and a block's first row, and marks the pairs that are neighbours.
Neighbours = Callable[[Ints, int], Bools]


def count_in_blocks(space: Space, radius: float, enough: float, progress: Progress) -> Floats:
    """By row, the weight of the rows within the rdist `radius`. Counting stops at `enough`."""
    neighbours = _neighbours(space, radius)
    counts = np.zeros(space.n_rows)

    def count(first: int, stop: int) -> None:
        queries = np.arange(first, stop)
        for start in [*range(first, space.n_rows, BLOCK), *range(0, first, BLOCK)]:
            is_near = neighbours(queries, start)
            if start == first:
                np.fill_diagonal(is_near, True)  # gower puts a row with no values at 1 from itself
            if space.is_weighted:
                counts[queries] += is_near @ space.weights[start : start + BLOCK]
            else:
                counts[queries] += is_near.view(np.uint8).sum(axis=1, dtype=np.uint16)
            queries = queries[counts[queries] < enough]
            if not len(queries):
                break
        progress(stop / space.n_rows)

    map_ranges(count, space.n_rows, BLOCK)
    return counts


def link_in_blocks(space: Space, radius: float, progress: Progress) -> Ints:
    """Each row's connected component, where rows within the rdist `radius` are linked."""
    neighbours = _neighbours(space, radius)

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


def _neighbours(space: Space, radius: float) -> Neighbours:
    if float32_helps(space):
        copy = float32_copy(space.points, common_origin(space.points))

        def bounded(rows: Ints, start: int) -> Bools:
            a, b = copy.take(rows), copy.take(slice(start, start + BLOCK))
            return _mark_bounded(a, b, products(a, b), radius)

        return bounded

    def measured(rows: Ints, start: int) -> Bools:
        columns = space.points[start : start + BLOCK].T.copy()
        return _mark_measured(space.metric, rdist_table(space), space.points[rows], columns, radius)

    return measured


@kernel
def _mark_measured(
    metric: int, table: Floats | None, points: Floats, columns: Floats, radius: float
) -> Bools:
    is_near, out = np.empty((len(points), columns.shape[1]), np.bool_), np.empty(columns.shape[1])
    for i in range(len(points)):
        point_rdists(metric, table, points[i], columns, ZERO, out)
        for j in range(len(out)):
            is_near[i, j] = out[j] <= radius
    return is_near


@kernel
def _mark_bounded(a: Float32Copy, b: Float32Copy, dots: Singles, radius: float) -> Bools:
    is_near, out = np.empty(dots.shape, np.bool_), np.empty(1)
    for i in range(len(dots)):
        low_radius, high_radius, n_doubts = radius - a.lows[i], radius - a.highs[i], 0
        for j in range(dots.shape[1]):
            is_sure = b.highs[j] - 2.0 * dots[i, j] <= high_radius
            is_near[i, j] = b.lows[j] - 2.0 * dots[i, j] <= low_radius
            n_doubts += is_near[i, j] != is_sure
        for j in range(dots.shape[1] if n_doubts else 0):
            if is_near[i, j] & (b.highs[j] - 2.0 * dots[i, j] > high_radius):
                is_near[i, j] = exact_rdist(a.points[i], b.points[j], out) <= radius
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
