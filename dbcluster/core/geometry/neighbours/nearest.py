"""Nearest-neighbour search: each query keeps its k best rows so far in a max-heap."""

import functools
from collections.abc import Callable

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Singles
from dbcluster.core.data.progress import Progress, silent
from dbcluster.core.geometry.neighbours.float32_bounds import (
    Float32Copy,
    common_origin,
    exact_rdist,
    float32_copy,
    float32_helps,
    products,
)
from dbcluster.core.geometry.neighbours.kdtree import (
    LAST_ROW,
    LEAF_SIZE,
    START,
    Index,
    KdTree,
    build_index,
    children,
    is_leaf,
    min_rdist,
    node_size,
    scan_leaf,
)
from dbcluster.core.geometry.neighbours.reduced_distance import (
    point_rdists,
    rdist_table,
    to_distances,
)
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import ZERO, kernel, step
from dbcluster.runtime.threads import map_ranges

_BLOCK_VALUES = 32_768  # a block of queries stays in the cache while the rows stream past
_MAX_HEAP_VALUES = 1 << 17
_PRODUCTS = 1 << 18

# Takes queries, and fills each one's heap of rdists and of rows.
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
    rows, rdists = kth_nearest_rdists(index, queries, k, progress)
    return rows, to_distances(index.metric, rdists)


def kth_nearest_rdists(
    index: Index, queries: Floats, k: int, progress: Progress
) -> tuple[Ints, Floats]:
    rows, rdists = _search(index, queries, k, 1, progress)
    return rows.ravel(), rdists.ravel()


def k_nearest_rows(index: Index, queries: Floats, k: int) -> tuple[Ints, Floats]:
    """Each query's k nearest rows and their distances, in no order. Shape (queries, k)."""
    rows, rdists = _search(index, queries, k, k, silent)
    return rows, to_distances(index.metric, rdists.ravel()).reshape(rows.shape)


def _search(
    index: Index, queries: Floats, k: int, n_kept: int, progress: Progress
) -> tuple[Ints, Floats]:
    """The rows and reduced distances in the first `n_kept` slots of each query's heap."""
    rows, rdists = np.empty((len(queries), n_kept), np.int64), np.empty((len(queries), n_kept))
    search = _choose_search(index)

    def search_block(start: int, stop: int) -> None:
        heap_rdists, heap_rows = np.full((stop - start, k), np.inf), np.full((stop - start, k), -1)
        search(np.ascontiguousarray(queries[start:stop]), heap_rdists, heap_rows)
        rows[start:stop], rdists[start:stop] = heap_rows[:, :n_kept], heap_rdists[:, :n_kept]
        progress(stop / len(queries))

    size = max(128, min(_BLOCK_VALUES // queries.shape[1], len(queries) // 8))
    map_ranges(search_block, len(queries), max(1, min(size, _MAX_HEAP_VALUES // k)))
    return rows, rdists


def _choose_search(index: Index) -> _Search:
    if isinstance(index, KdTree):
        return functools.partial(_search_tree, index)
    if not float32_helps(index):
        return lambda queries, rdists, rows: _search_all(
            index.metric, rdist_table(index), index.points, queries.T.copy(), rdists, rows
        )
    centre = common_origin(index.points)
    copy = float32_copy(index.points, centre)

    def search(queries: Floats, rdists: Floats, rows: Ints) -> None:
        own = float32_copy(queries, centre)
        size = _PRODUCTS // len(queries)
        for start in range(0, index.n_rows, size):
            others = copy.take(slice(start, start + size))
            _search_bounded(own, others, start, products(own, others), rdists, rows)

    return search


@kernel
def _is_nearer(rdist: float, row: int, other_rdist: float, other_row: int) -> bool:
    return (rdist < other_rdist) | ((rdist == other_rdist) & (row > other_row))


@step
def _replace_farthest(rdists: Floats, rows: Ints, query: int, rdist: float, row: int) -> None:
    """Put a row in the query's heap, which has its farthest first."""
    slot, child, size = 0, 1, rdists.shape[1]
    while child < size:
        other = min(child + 1, size - 1)
        if _is_nearer(
            rdists[query, child], rows[query, child], rdists[query, other], rows[query, other]
        ):
            child = other
        if not _is_nearer(rdist, row, rdists[query, child], rows[query, child]):
            break
        rdists[query, slot], rows[query, slot] = rdists[query, child], rows[query, child]
        slot, child = child, 2 * child + 1
    rdists[query, slot], rows[query, slot] = rdist, row


@kernel
def _search_all(
    metric: int, table: Floats | None, points: Floats, block: Floats, rdists: Floats, rows: Ints
) -> None:
    out = np.empty(len(rdists))
    for row in range(len(points)):
        point_rdists(metric, table, points[row], block, ZERO, out)
        if rdists.shape[1] == 1:  # without a heap the loop needs no branch
            for query in range(len(out)):
                rdist, least = out[query], rdists[query, 0]
                rows[query, 0] = row if rdist <= least else rows[query, 0]
                rdists[query, 0] = rdist if rdist <= least else least
            continue
        for query in range(len(out)):
            if out[query] <= rdists[query, 0]:
                _replace_farthest(rdists, rows, query, out[query], row)


@kernel
def _search_bounded(
    own: Float32Copy, others: Float32Copy, start: int, dots: Singles, rdists: Floats, rows: Ints
) -> None:
    out = np.empty(1)
    for query in range(len(dots)):
        limit = rdists[query, 0] - own.lows[query]
        for j in range(dots.shape[1]):
            if others.lows[j] - 2.0 * dots[query, j] <= limit:
                rdist = exact_rdist(own.points[query], others.points[j], out)
                if rdist <= rdists[query, 0]:
                    _replace_farthest(rdists, rows, query, rdist, start + j)
                    limit = rdists[query, 0] - own.lows[query]


@kernel
def _search_tree(tree: KdTree, queries: Floats, rdists: Floats, rows: Ints) -> None:
    nodes = tree.nodes
    out = np.empty(LEAF_SIZE)
    stack, stack_rdists = np.empty(tree.depth + 1, np.int64), np.empty(tree.depth + 1)
    for query in range(len(queries)):
        stack[0], stack_rdists[0], top = 0, 0.0, 0
        while top >= 0:
            node, rdist = stack[top], stack_rdists[top]
            top -= 1
            if not _is_nearer(rdist, nodes[node, LAST_ROW], rdists[query, 0], rows[query, 0]):
                continue
            if is_leaf(tree, node):
                start = nodes[node, START]
                scan_leaf(tree, queries, query, node, out)
                for j in range(node_size(tree, node)):
                    if _is_nearer(out[j], tree.rows[start + j], rdists[query, 0], rows[query, 0]):
                        _replace_farthest(rdists, rows, query, out[j], tree.rows[start + j])
                continue
            near, far = children(tree, node)
            near_rdist = min_rdist(tree, queries, query, near)
            far_rdist = min_rdist(tree, queries, query, far)
            if _is_nearer(far_rdist, nodes[far, LAST_ROW], near_rdist, nodes[near, LAST_ROW]):
                near, far, near_rdist, far_rdist = far, near, far_rdist, near_rdist
            stack[top + 1], stack_rdists[top + 1] = far, far_rdist
            stack[top + 2], stack_rdists[top + 2] = near, near_rdist
            top += 2
