"""Core distances: from every row to its kth nearest row, counting itself as the first.

Unlike a nearest-neighbour search, this needs no row numbers, and the queries are the k-d tree's
own rows. So the rows of a leaf go down the tree together, and test each box in one vectorised step.
"""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.kdtree import (
    AFTER,
    LEAF_SIZE,
    START,
    KdTree,
    build_tree,
    children,
    copy_points,
    is_leaf,
    map_branches,
    min_rdists,
    node_size,
    scan_leaf,
)
from dbcluster.core.geometry.neighbours.nearest import kth_nearest_rdists
from dbcluster.core.geometry.space import PRECOMPUTED, Space
from dbcluster.runtime.jit import kernel, step

_MAX_SORTED = 64  # for a larger k, a heap is quicker than a sorted list
_MAX_TREE_COLUMNS = 16


def core_rdists(space: Space, k: int, progress: Progress) -> Floats:
    """Reduced distances, by row."""
    if k == 1:
        return np.zeros(space.n_rows)
    if space.metric == PRECOMPUTED or space.points.shape[1] > _MAX_TREE_COLUMNS:
        return kth_nearest_rdists(space, space.points, k, progress)[1]
    tree, cores = build_tree(space), np.empty(space.n_rows)
    cores[tree.rows] = core_rdists_in_tree(tree, k, progress)
    return cores


def core_rdists_in_tree(tree: KdTree, k: int, progress: Progress) -> Floats:
    """Reduced distances, by position."""
    cores = np.zeros(len(tree.rows))
    if k > _MAX_SORTED:
        return kth_nearest_rdists(tree, tree.columns.T[: len(cores)], k, progress)[1]
    if k > 1:
        map_branches(lambda branch: _search_branch(tree, k, cores, branch), tree, progress)
    return cores


@kernel
def _search_branch(tree: KdTree, k: int, cores: Floats, branch: int) -> None:
    # With more columns small boxes rule out little, and a larger node is scanned whole.
    scan_size = LEAF_SIZE * min(1 + len(tree.columns) // 2, 8)
    points, buffer = np.empty((LEAF_SIZE, len(tree.columns))), np.empty(scan_size)
    best = np.empty((LEAF_SIZE, k))  # each query's least rdists so far, ascending
    bounds, to_box = np.empty(LEAF_SIZE), np.empty(LEAF_SIZE)
    stack = np.empty(tree.depth + 1, np.int64)
    for leaf in range(branch, tree.nodes[branch, AFTER]):
        if not is_leaf(tree, leaf):
            continue
        size = node_size(tree, leaf)
        copy_points(tree, leaf, points)
        best[:] = np.inf
        for i in range(LEAF_SIZE):
            bounds[i] = np.inf if i < size else 0.0
        top = _push_path(tree, leaf, stack)
        while top >= 0:
            node = stack[top]
            top -= 1
            min_rdists(tree, leaf, points, node, to_box)
            if not _count_below(to_box, bounds):
                continue
            if node_size(tree, node) <= scan_size:
                out = buffer[: -(-node_size(tree, node) // LEAF_SIZE) * LEAF_SIZE]
                for i in range(size):
                    if to_box[i] < bounds[i]:
                        scan_leaf(tree, points, i, node, out)
                        bounds[i] = _keep_least(best, i, out, node_size(tree, node))
                continue
            left, right = children(tree, node)
            # The child that lies nearer to the leaf in the tree's order goes first.
            stack[top + 1], stack[top + 2] = (right, left) if leaf < node else (left, right)
            top += 2
        for i in range(size):
            cores[tree.nodes[leaf, START] + i] = bounds[i]


@step
def _push_path(tree: KdTree, leaf: int, stack: Ints) -> int:
    """Stack the siblings of the nodes down to the leaf, and then the leaf. Gives the top."""
    node, top = 0, 0
    while node != leaf:
        left, right = children(tree, node)
        node, stack[top] = (left, right) if leaf < right else (right, left)
        top += 1
    stack[top] = leaf
    return top


@step
def _count_below(values: Floats, bounds: Floats) -> int:
    count = 0
    for i in range(len(values)):
        count += values[i] < bounds[i]
    return count


@step
def _keep_least(best: Floats, i: int, rdists: Floats, size: int) -> float:
    """Insert the first `size` of `rdists` into row i of `best`. Gives that row's largest."""
    last, n_below = best.shape[1] - 1, 0
    bound = best[i, last]
    for j in range(len(rdists)):  # vectorises, and mostly finds none
        n_below += (rdists[j] < bound) & (j < size)
    if n_below:
        n_below = 0
        for j in range(size):
            rdists[n_below] = rdists[j]
            n_below += rdists[j] < bound
    for j in range(n_below):
        carried = rdists[j]
        for rank in range(last + 1):
            held = best[i, rank]
            best[i, rank] = held if held < carried else carried
            carried = carried if held < carried else held
    return best[i, last]
