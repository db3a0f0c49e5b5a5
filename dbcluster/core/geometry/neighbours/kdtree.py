"""The k-d tree (Bentley, 1975), and the steps that its searches are made of.

The rows are reordered so that each node holds a range of near ones, with a bounding box around
them. A search skips every node whose box is too far away to matter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.reduced_distance import box_rdist, point_rdists, rdist_table
from dbcluster.core.geometry.space import GOWER, MANHATTAN, PRECOMPUTED, Space
from dbcluster.runtime.jit import kernel, step
from dbcluster.runtime.threads import map_items

_MAX_BOXED_COLUMNS = 24
LEAF_SIZE = 32
START, STOP, AFTER, LAST_ROW = range(4)

_MIN_BRANCH_SIZE = 1024
_BRANCHES = 16
_SAFELY_BELOW = 1 - 1e-12  # a bound that adds up in another order must allow for rounding

_Positions = NDArray[np.uint32]  # unsigned, which spares the check for a negative index


class KdTree(NamedTuple):
    """A row's position is its index in the tree's order; `rows` maps it back.

    Nodes are in preorder: a node's children are the next node and the one AFTER that one's
    subtree.
    """

    metric: int
    table: Floats | None
    rows: Ints  # by position
    columns: Floats  # points.T by position, padded so that any leaf can be scanned at full size
    nodes: Ints  # START and STOP positions, the node AFTER the subtree, and its LAST_ROW
    lows: Floats
    highs: Floats
    depth: int


Index = KdTree | Space  # a plain space is searched by brute force


def build_index(space: Space) -> Index:
    return build_tree(space) if boxes_help(space) else space


def boxes_help(space: Space) -> bool:
    return space.metric != PRECOMPUTED and space.points.shape[1] <= _MAX_BOXED_COLUMNS


def build_tree(space: Space) -> KdTree:
    n_rows, n_columns = space.points.shape
    rows = np.arange(n_rows)
    columns = np.zeros((n_columns, n_rows + LEAF_SIZE))
    columns[:, :n_rows] = space.points.T
    branch_size = _branch_size(n_rows)

    def grow(span: Ints) -> Ints:
        start, stop = span
        if stop - start > branch_size:
            return span[None]
        return _split_down(columns, rows, start, stop, LEAF_SIZE)

    trunk = _split_down(columns, rows, 0, n_rows, branch_size)
    spans = np.concatenate(map_items(grow, list(trunk)))
    nodes, lows, highs, depth = _link(spans, columns, rows)
    table = rdist_table(space)
    return KdTree(space.metric, table, rows, columns, nodes, lows, highs, depth)


def prune_tree(tree: KdTree, keep: Bools) -> KdTree:
    """The tree of the positions to `keep`, of which there is at least one."""
    positions = np.concatenate([[0], np.cumsum(keep)])
    spans = positions[tree.nodes[:, [START, STOP]]]
    spans = spans[spans[:, START] < spans[:, STOP]]
    # A node that has lost one child is the same as the other.
    spans = spans[np.append(True, (spans[1:] != spans[:-1]).any(axis=1))]
    rows = tree.rows[keep]
    columns = tree.columns.compress(np.append(keep, np.ones(LEAF_SIZE, bool)), axis=1)
    nodes, lows, highs, depth = _link(spans, columns, rows)
    return tree._replace(
        rows=rows, columns=columns, nodes=nodes, lows=lows, highs=highs, depth=depth
    )


def branches(tree: KdTree) -> list[int]:
    """Subtrees that share out the rows, as tasks for threads."""
    size = _branch_size(len(tree.rows))
    found, node = [], 0
    while node < len(tree.nodes):
        if tree.nodes[node, STOP] - tree.nodes[node, START] > size:
            node += 1
        else:
            found.append(node)
            node = int(tree.nodes[node, AFTER])
    return found


def map_branches(work: Callable[[int], None], tree: KdTree, progress: Progress) -> None:
    def run(branch: int) -> None:
        work(branch)
        progress(int(tree.nodes[branch, STOP]) / len(tree.rows))

    map_items(run, branches(tree))


def tree_bytes(space: Space) -> int:
    """The memory of a tree, allowing a node for every four rows."""
    n_rows, n_columns = space.points.shape
    return n_rows * (20 + 12 * n_columns)


@step
def is_leaf(tree: KdTree, node: int) -> bool:
    return tree.nodes[node, AFTER] == node + 1


@step
def children(tree: KdTree, node: int) -> tuple[int, int]:
    return node + 1, tree.nodes[node + 1, AFTER]


@step
def node_size(tree: KdTree, node: int) -> int:
    return tree.nodes[node, STOP] - tree.nodes[node, START]


@step
def copy_points(tree: KdTree, leaf: int, points: Floats) -> None:
    for i in range(node_size(tree, leaf)):
        for f in range(len(tree.columns)):
            points[i, f] = tree.columns[f, tree.nodes[leaf, START] + i]


@step
def scan_leaf(tree: KdTree, points: Floats, i: int, leaf: int, out: Floats) -> None:
    """Reduced distances from point i to the leaf's rows. The rest of `out` means nothing."""
    point_rdists(tree.metric, tree.table, points[i], tree.columns, tree.nodes[leaf, START], out)


@step
def min_rdist(tree: KdTree, points: Floats, i: int, node: int) -> float:
    """A lower bound on the rdist from point i to any row of the node."""
    return box_rdist(tree.metric, tree.table, points, points, i, tree.lows, tree.highs, node)


@step
def min_rdists(tree: KdTree, leaf: int, points: Floats, node: int, out: Floats) -> None:
    """`min_rdist` for all the rows of a leaf at once, given its `copy_points`."""
    if tree.metric == GOWER or tree.metric == MANHATTAN:
        for i in range(node_size(tree, leaf)):
            out[i] = min_rdist(tree, points, i, node)
        return
    start = np.uint64(tree.nodes[leaf, START])
    for i in range(len(out)):
        out[i] = 0.0
    for f in range(len(tree.columns)):
        low, high = tree.lows[node, f], tree.highs[node, f]
        for i in range(len(out)):
            value = tree.columns[f, start + np.uint64(i)]
            out[i] += (value - min(max(value, low), high)) ** 2 * _SAFELY_BELOW


@step
def min_rdist_dual(tree: KdTree, a: int, b: int) -> float:
    """A lower bound on the rdist between any rows of two nodes."""
    return box_rdist(tree.metric, tree.table, tree.lows, tree.highs, a, tree.lows, tree.highs, b)


@step
def max_rdist_dual(tree: KdTree, a: int, b: int) -> float:
    """An upper bound on the rdist between any rows of two nodes."""
    span = box_rdist(tree.metric, tree.table, tree.highs, tree.lows, a, tree.highs, tree.lows, b)
    return np.inf if tree.metric == GOWER else span  # a missing value can lengthen a gower distance


def _branch_size(n_rows: int) -> int:
    return max(_MIN_BRANCH_SIZE, n_rows // _BRANCHES)


@kernel
def _split_down(columns: Floats, rows: Ints, start: int, stop: int, size: int) -> Ints:
    """Reorder the rows until no leaf is over `size`. Gives the nodes' spans, in preorder."""
    spans = np.empty((2 * (stop - start), 2), np.int64)
    pending = np.empty(stop - start + 1, np.int64)  # the stops of the nodes still to come
    misplaced = np.empty((2, stop - start + 1), np.uint32)
    pending[0] = stop
    n_spans, n_pending = 0, 1
    while n_pending:
        stop = pending[n_pending - 1]
        spans[n_spans, START], spans[n_spans, STOP] = start, stop
        n_spans += 1
        if stop - start > size:
            pending[n_pending] = _split(columns, rows, start, stop, misplaced)
            n_pending += 1
        else:
            start = stop
            n_pending -= 1
    return spans[:n_spans].copy()


@kernel
def _split(columns: Floats, rows: Ints, start: int, stop: int, misplaced: _Positions) -> int:
    """Halve the widest side, which keeps boxes square. Gives where the second half starts."""
    side, cut = _widest_side(columns, start, stop, 1 + (stop - start) // 16)
    if side < 0:
        side, cut = _widest_side(columns, start, stop, 1)
    if side < 0:
        return (start + stop) // 2
    values = columns[side, start:stop]
    n_low = 0
    for i in range(len(values)):
        n_low += values[i] <= cut
    # Listing the rows on the wrong side first avoids an `if` that the CPU can't predict.
    n_swaps = 0
    for i in range(n_low):
        misplaced[0, n_swaps] = start + i
        n_swaps += not values[i] <= cut
    n_swaps = 0
    for i in range(n_low, len(values)):
        misplaced[1, n_swaps] = start + i
        n_swaps += values[i] <= cut
    _swap(rows, misplaced, n_swaps)
    for f in range(len(columns)):
        _swap(columns[f], misplaced, n_swaps)
    return start + n_low


@kernel
def _swap(values: Floats | Ints, pairs: _Positions, n_pairs: int) -> None:
    for i in range(n_pairs):
        a, b = pairs[0, i], pairs[1, i]
        values[a], values[b] = values[b], values[a]


@kernel
def _widest_side(columns: Floats, start: int, stop: int, stride: int) -> tuple[int, float]:
    """The widest column among every `stride`th row, or -1 if none varies, and its middle."""
    side, width, cut = -1, 0.0, 0.0
    for f in range(len(columns)):
        low, high, _ = _extent(columns, f, start, stop, stride)
        if high - low > width:
            middle = 0.5 * low + 0.5 * high
            side, width, cut = f, high - low, middle if middle < high else low
    return side, cut


@kernel
def _extent(
    columns: Floats, f: int, start: int, stop: int, stride: int
) -> tuple[float, float, bool]:
    low, high, has_missing = np.inf, -np.inf, False
    for position in range(start, stop, stride):
        value = columns[f, position]
        low = value if value < low else low
        high = value if value > high else high
        has_missing |= value != value
    return low, high, has_missing


@kernel
def _link(spans: Ints, columns: Floats, rows: Ints) -> tuple[Ints, Floats, Floats, int]:
    """The nodes, boxes and depth of a tree, from its spans in preorder."""
    n_nodes, n_columns = len(spans), len(columns)
    nodes = np.empty((n_nodes, 4), np.int64)
    depths = np.empty(n_nodes, np.int64)
    lows, highs = np.empty((n_nodes, n_columns)), np.empty((n_nodes, n_columns))
    for node in range(n_nodes - 1, -1, -1):
        start, stop = spans[node, START], spans[node, STOP]
        if node + 1 == n_nodes or spans[node + 1, START] == stop:
            after, last_row, depths[node] = node + 1, 0, 1
            for position in range(start, stop):
                last_row = max(last_row, rows[position])
            for f in range(n_columns):
                low, high, has_missing = _extent(columns, f, start, stop, 1)
                lows[node, f], highs[node, f] = (-np.inf, np.inf) if has_missing else (low, high)
        else:
            left, right = node + 1, nodes[node + 1, AFTER]
            after, last_row = (
                nodes[right, AFTER],
                max(nodes[left, LAST_ROW], nodes[right, LAST_ROW]),
            )
            depths[node] = 1 + max(depths[left], depths[right])
            for f in range(n_columns):
                lows[node, f] = min(lows[left, f], lows[right, f])
                highs[node, f] = max(highs[left, f], highs[right, f])
        nodes[node, START], nodes[node, STOP] = start, stop
        nodes[node, AFTER], nodes[node, LAST_ROW] = after, last_row
    return nodes, lows, highs, depths[0]
