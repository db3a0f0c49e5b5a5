"""A k-d tree: rows ordered so that near ones share a node, with a box around each node."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.reduced_distance import gap_table
from dbcluster.core.geometry.space import PRECOMPUTED, Space
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_items

_MAX_BOXED_COLUMNS = 24
LEAF_SIZE = 32
START, STOP, AFTER, LAST_ROW = range(4)

_MIN_BRANCH_SIZE = 1024
_BRANCHES = 16

_Places = NDArray[np.uint32]  # unsigned, which spares the check for a negative index


class KdTree(NamedTuple):
    """A place is a position in the tree's order of rows.

    Nodes are in preorder: a node's children are the next node and the one AFTER that one's
    subtree.
    """

    metric: int
    table: Floats | None
    rows: Ints  # by place
    columns: Floats  # points.T by place, padded so that any leaf can be scanned at full size
    nodes: Ints  # START and STOP places, the node AFTER the subtree, and its LAST_ROW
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
    table = gap_table(space)
    return KdTree(space.metric, table, rows, columns, nodes, lows, highs, depth)


def prune_tree(tree: KdTree, keep: Bools) -> KdTree:
    """The tree of the places to `keep`, of which there is at least one."""
    places = np.concatenate([[0], np.cumsum(keep)])
    spans = places[tree.nodes[:, [START, STOP]]]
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
    """Subtrees that share out the rows, as pieces of work for threads."""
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


def _branch_size(n_rows: int) -> int:
    return max(_MIN_BRANCH_SIZE, n_rows // _BRANCHES)


@kernel
def _split_down(columns: Floats, rows: Ints, start: int, stop: int, size: int) -> Ints:
    """Reorder the places until no leaf is over `size`. Gives the nodes' spans, in preorder."""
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
def _split(columns: Floats, rows: Ints, start: int, stop: int, misplaced: _Places) -> int:
    """Halve the widest side, which keeps boxes square. Gives the second half's first place."""
    side, cut = _widest_side(columns, start, stop, 1 + (stop - start) // 16)
    if side < 0:
        side, cut = _widest_side(columns, start, stop, 1)
    if side < 0:
        return (start + stop) // 2
    values = columns[side, start:stop]
    n_low = 0
    for i in range(len(values)):
        n_low += values[i] <= cut
    # Listing the swaps first needs no branch, and these branches are a toss of a coin.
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
def _swap(values: Floats | Ints, pairs: _Places, n_pairs: int) -> None:
    for i in range(n_pairs):
        a, b = pairs[0, i], pairs[1, i]
        values[a], values[b] = values[b], values[a]


@kernel
def _widest_side(columns: Floats, start: int, stop: int, step: int) -> tuple[int, float]:
    """The widest column among every `step`th place and its middle, or -1 if they are all alike."""
    side, width, cut = -1, 0.0, 0.0
    for f in range(len(columns)):
        low, high, _ = _extent(columns, f, start, stop, step)
        if high - low > width:
            middle = 0.5 * low + 0.5 * high
            side, width, cut = f, high - low, middle if middle < high else low
    return side, cut


@kernel
def _extent(columns: Floats, f: int, start: int, stop: int, step: int) -> tuple[float, float, bool]:
    low, high, has_missing = np.inf, -np.inf, False
    for place in range(start, stop, step):
        value = columns[f, place]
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
            for place in range(start, stop):
                last_row = max(last_row, rows[place])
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
