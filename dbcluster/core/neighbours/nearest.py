"""The nearest rows to given points."""

import numpy as np

from dbcluster.core.arrays import Floats, Ints
from dbcluster.core.neighbours.gaps import gap_table, point_gaps, step, to_distances
from dbcluster.core.neighbours.kdtree import (
    LAST_ROW,
    START,
    KdTree,
    boxes_help,
    build_tree,
)
from dbcluster.core.neighbours.walk import (
    children,
    gap_to_node,
    is_leaf,
    node_size,
    scan_leaf,
)
from dbcluster.core.space import Space
from dbcluster.jit import kernel
from dbcluster.threads import map_ranges

_BLOCK_VALUES = 32_768  # a block of queries stays in the cache while the rows stream past
_MAX_HEAP_VALUES = 1 << 20


def nearest_rows(space: Space, queries: Floats) -> tuple[Ints, Floats]:
    """Each query's nearest row and its distance. An exact tie goes to the later row."""
    n_columns = space.points.shape[1]
    tree_pays = space.n_rows > 64 * n_columns and len(queries) > 16 and boxes_help(space)
    return kth_nearest(build_tree(space) if tree_pays else space, queries, 1)


def kth_nearest(among: KdTree | Space, queries: Floats, k: int) -> tuple[Ints, Floats]:
    """Each query's kth nearest row and its distance, by a tree or by brute force."""
    rows, gaps = np.empty(len(queries), np.int64), np.empty(len(queries))

    def search(start: int, stop: int) -> None:
        heap_gaps, heap_rows = np.full((stop - start, k), np.inf), np.full((stop - start, k), -1)
        if isinstance(among, KdTree):
            _search_tree(among, queries[start:stop].copy(), heap_gaps, heap_rows)
        else:
            block = queries[start:stop].T.copy()
            _search_all(among.metric, gap_table(among), among.points, block, heap_gaps, heap_rows)
        rows[start:stop], gaps[start:stop] = heap_rows[:, 0], heap_gaps[:, 0]

    size = max(64, min(_BLOCK_VALUES // queries.shape[1], len(queries) // 8))
    map_ranges(search, len(queries), max(1, min(size, _MAX_HEAP_VALUES // k)))
    return rows, to_distances(among.metric, gaps)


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
        point_gaps(metric, table, points[row], block, 0, out)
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
def _search_tree(tree: KdTree, queries: Floats, gaps: Floats, rows: Ints) -> None:
    nodes = tree.nodes
    out = np.empty(tree.leaf_size)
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
