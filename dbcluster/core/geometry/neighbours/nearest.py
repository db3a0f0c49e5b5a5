"""The nearest rows to given points."""

import functools
from collections.abc import Callable

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Singles
from dbcluster.core.data.progress import Progress, silent
from dbcluster.core.geometry.neighbours.float32_bounds import (
    Screen,
    exact_gap,
    make_screen,
    products,
    screen_centre,
    screen_helps,
)
from dbcluster.core.geometry.neighbours.kdtree import (
    LAST_ROW,
    LEAF_SIZE,
    START,
    Index,
    KdTree,
    build_index,
)
from dbcluster.core.geometry.neighbours.reduced_distance import gap_table, point_gaps, to_distances
from dbcluster.core.geometry.neighbours.walk import (
    children,
    gap_to_node,
    is_leaf,
    node_size,
    scan_leaf,
)
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import ZERO, kernel, step
from dbcluster.runtime.threads import map_ranges

_BLOCK_VALUES = 32_768  # a block of queries stays in the cache while the rows stream past
_MAX_HEAP_VALUES = 1 << 17
_PRODUCTS = 1 << 18

# Takes queries, and fills each one's heap of gaps and of rows.
_Search = Callable[[Floats, Floats, Ints], None]


def nearest_rows(space: Space, queries: Floats) -> tuple[Ints, Floats]:
    """Each query's nearest row and its distance. An exact tie goes to the later row."""
    return kth_nearest(index_for(space, len(queries)), queries, 1)


def index_for(space: Space, n_queries: int) -> Index:
    tree_pays = space.n_rows > 200 * space.points.shape[1] and n_queries > 16
    return build_index(space) if tree_pays else space


def kth_nearest(
    index: Index, queries: Floats, k: int, progress: Progress = silent
) -> tuple[Ints, Floats]:
    """Each query's kth nearest row and its distance. Every kind of search rounds alike."""
    rows, gaps = np.empty(len(queries), np.int64), np.empty(len(queries))
    search = _choose_search(index)

    def search_block(start: int, stop: int) -> None:
        heap_gaps, heap_rows = np.full((stop - start, k), np.inf), np.full((stop - start, k), -1)
        search(np.ascontiguousarray(queries[start:stop]), heap_gaps, heap_rows)
        rows[start:stop], gaps[start:stop] = heap_rows[:, 0], heap_gaps[:, 0]
        progress(stop / len(queries))

    size = max(128, min(_BLOCK_VALUES // queries.shape[1], len(queries) // 8))
    map_ranges(search_block, len(queries), max(1, min(size, _MAX_HEAP_VALUES // k)))
    return rows, to_distances(index.metric, gaps)


def _choose_search(index: Index) -> _Search:
    if isinstance(index, KdTree):
        return functools.partial(_search_tree, index)
    if not screen_helps(index):
        return lambda queries, gaps, rows: _search_all(
            index.metric, gap_table(index), index.points, queries.T.copy(), gaps, rows
        )
    centre = screen_centre(index.points)
    screen = make_screen(index.points, centre)

    def search(queries: Floats, gaps: Floats, rows: Ints) -> None:
        own = make_screen(queries, centre)
        size = _PRODUCTS // len(queries)
        for start in range(0, index.n_rows, size):
            others = screen.take(slice(start, start + size))
            _search_screened(own, others, start, products(own, others), gaps, rows)

    return search


@kernel
def _is_nearer(gap: float, row: int, other_gap: float, other_row: int) -> bool:
    return (gap < other_gap) | ((gap == other_gap) & (row > other_row))


@step
def _replace_farthest(gaps: Floats, rows: Ints, query: int, gap: float, row: int) -> None:
    """Put a row in the query's heap, which has its farthest first."""
    slot, child, size = 0, 1, gaps.shape[1]
    while child < size:
        other = min(child + 1, size - 1)
        if _is_nearer(
            gaps[query, child], rows[query, child], gaps[query, other], rows[query, other]
        ):
            child = other
        if not _is_nearer(gap, row, gaps[query, child], rows[query, child]):
            break
        gaps[query, slot], rows[query, slot] = gaps[query, child], rows[query, child]
        slot, child = child, 2 * child + 1
    gaps[query, slot], rows[query, slot] = gap, row


@kernel
def _search_all(
    metric: int, table: Floats | None, points: Floats, block: Floats, gaps: Floats, rows: Ints
) -> None:
    out = np.empty(len(gaps))
    for row in range(len(points)):
        point_gaps(metric, table, points[row], block, ZERO, out)
        if gaps.shape[1] == 1:  # without a heap the loop needs no branch
            for query in range(len(out)):
                gap, least = out[query], gaps[query, 0]
                rows[query, 0] = row if gap <= least else rows[query, 0]
                gaps[query, 0] = gap if gap <= least else least
            continue
        for query in range(len(out)):
            if out[query] <= gaps[query, 0]:
                _replace_farthest(gaps, rows, query, out[query], row)


@kernel
def _search_screened(
    own: Screen, others: Screen, start: int, dots: Singles, gaps: Floats, rows: Ints
) -> None:
    out = np.empty(1)
    for query in range(len(dots)):
        limit = gaps[query, 0] - own.lows[query]
        for j in range(dots.shape[1]):
            if others.lows[j] - 2.0 * dots[query, j] <= limit:
                gap = exact_gap(own.points[query], others.points[j], out)
                if gap <= gaps[query, 0]:
                    _replace_farthest(gaps, rows, query, gap, start + j)
                    limit = gaps[query, 0] - own.lows[query]


@kernel
def _search_tree(tree: KdTree, queries: Floats, gaps: Floats, rows: Ints) -> None:
    nodes = tree.nodes
    out = np.empty(LEAF_SIZE)
    pending, pending_gaps = np.empty(tree.depth + 1, np.int64), np.empty(tree.depth + 1)
    for query in range(len(queries)):
        pending[0], pending_gaps[0], top = 0, 0.0, 0
        while top >= 0:
            node, gap = pending[top], pending_gaps[top]
            top -= 1
            if not _is_nearer(gap, nodes[node, LAST_ROW], gaps[query, 0], rows[query, 0]):
                continue
            if is_leaf(tree, node):
                start = nodes[node, START]
                scan_leaf(tree, queries, query, node, out)
                for j in range(node_size(tree, node)):
                    if _is_nearer(out[j], tree.rows[start + j], gaps[query, 0], rows[query, 0]):
                        _replace_farthest(gaps, rows, query, out[j], tree.rows[start + j])
                continue
            near, far = children(tree, node)
            near_gap = gap_to_node(tree, queries, query, near)
            far_gap = gap_to_node(tree, queries, query, far)
            if _is_nearer(far_gap, nodes[far, LAST_ROW], near_gap, nodes[near, LAST_ROW]):
                near, far, near_gap, far_gap = far, near, far_gap, near_gap
            pending[top + 1], pending_gaps[top + 1] = far, far_gap
            pending[top + 2], pending_gaps[top + 2] = near, near_gap
            top += 2
