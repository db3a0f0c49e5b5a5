"""Kruskal's minimum spanning tree, with a filter on the edges, for many columns.

By the cycle property, a pair can improve a spanning tree only if it is closer than the longest
edge on the tree's path between its rows (Katriel, Sanders and Träff, 2003). Rows offer all their
pairs in shuffled batches of growing size. A float32 lower bound rules out nearly all of them, the
rest are measured, and Kruskal's algorithm updates the tree after each batch.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints, Singles
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.neighbours.float32_bounds import (
    common_origin,
    exact_rdist,
    float32_copy,
)
from dbcluster.core.geometry.neighbours.union_find import find, unite
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_ranges, thread_count

_ROWS_PER_TASK = 96
_BATCHES = 16  # at their full size


class _LeafOrder(NamedTuple):
    """Rows in the order of the dendrogram's leaves.

    The longest edge on the path between two rows is the largest of the heights between them.
    """

    rows: Ints
    heights: Floats  # at which each row merges with the next
    cores: Floats
    singles: Singles
    lows: Floats


def filtered_kruskal(
    points: Floats, cores: Floats, progress: Progress
) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its squared length, which is at least both rows' `cores`."""
    n_rows = len(points)
    copy = float32_copy(points, common_origin(points))
    turns = np.random.default_rng(0).permutation(n_rows)
    edges = np.empty((0, 3))
    rows, heights = np.arange(n_rows), np.full(n_rows, np.inf)
    start = 0
    while start < n_rows:
        stop = min(start + 1 + min(start, n_rows // _BATCHES), n_rows)
        positions = np.flatnonzero(turns[rows] >= start)  # the other rows have offered every pair
        rows = rows[positions]
        order = _LeafOrder(
            rows,
            np.maximum.reduceat(heights, positions),
            cores[rows],
            copy.singles[rows],
            copy.lows[rows],
        )
        share = part(progress, 1 - (1 - start / n_rows) ** 2, 1 - (1 - stop / n_rows) ** 2)
        passed = _filter_batch(points, order, np.flatnonzero(turns[rows] < stop), share)
        del order  # before the next is made
        edges = np.concatenate([edges, *passed])
        edges = edges[np.argsort(edges[:, 2], kind="stable")]
        is_needed, rows, heights = _kruskal(edges, n_rows)
        edges, start = edges[is_needed], stop
    return edges[:, 0].astype(np.int64), edges[:, 1].astype(np.int64), edges[:, 2].copy()


def filtered_kruskal_bytes(points: Floats) -> int:
    """Two float32 copies, each thread's products, and the pairs that pass."""
    return points.nbytes + len(points) * (4 * _ROWS_PER_TASK * thread_count() + 500)


def _filter_batch(
    points: Floats, order: _LeafOrder, batch: Ints, progress: Progress
) -> list[Floats]:
    def work(start: int, stop: int) -> Floats:
        progress(start / len(batch))
        positions = batch[start:stop]
        return _light_edges(points, order, positions, order.singles[positions] @ order.singles.T)

    return map_ranges(work, len(batch), _ROWS_PER_TASK)


@kernel
def _light_edges(points: Floats, order: _LeafOrder, positions: Ints, dots: Singles) -> Floats:
    """The edges from `positions` that are shorter than the tree's longest between their ends."""
    rows, heights, cores, _, lows = order
    found, out = [0.0][:0], np.empty(1)
    for i in range(len(positions)):
        position = positions[i]
        for way in (-1, 1):
            other, height = position + way, 0.0
            while 0 <= other < len(rows):
                height = max(height, heights[other - (way > 0)])
                core = max(cores[position], cores[other])
                if max(lows[position] + lows[other] - 2.0 * dots[i, other], core) < height:
                    rdist = max(exact_rdist(points[rows[position]], points[rows[other]], out), core)
                    if rdist < height:
                        found.append(rows[position])
                        found.append(rows[other])
                        found.append(rdist)
                other += way
    return np.array(found).reshape((-1, 3))


@kernel
def _kruskal(edges: Floats, n_rows: int) -> tuple[Bools, Ints, Floats]:
    """Which of the sorted edges the tree needs, and its rows and heights in leaf order.

    Each component is a chain that starts at its root. An edge joins two chains end to start.
    """
    parents, ends, nexts = np.arange(n_rows), np.arange(n_rows), np.arange(n_rows)
    is_needed, height_after = np.empty(len(edges), np.bool_), np.empty(n_rows)
    for edge in range(len(edges)):
        a, b = find(parents, int(edges[edge, 0])), find(parents, int(edges[edge, 1]))
        is_needed[edge] = unite(parents, a, b)
        if is_needed[edge]:
            a, b = min(a, b), max(a, b)
            nexts[ends[a]], height_after[ends[a]] = b, edges[edge, 2]
            ends[a] = ends[b]
    height_after[ends[0]] = np.inf
    rows, heights, row = np.empty(n_rows, np.int64), np.empty(n_rows), 0
    for position in range(n_rows):
        rows[position], heights[position], row = row, height_after[row], nexts[row]
    return is_needed, rows, heights
