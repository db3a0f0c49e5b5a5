"""Counts each row's neighbours, as far as it matters."""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.kdtree import (
    AFTER,
    LEAF_SIZE,
    START,
    KdTree,
    children,
    copy_points,
    is_leaf,
    map_branches,
    max_rdist_dual,
    min_rdist,
    min_rdist_dual,
    node_size,
    scan_leaf,
)
from dbcluster.runtime.jit import kernel, step


def count_in_tree(tree: KdTree, radius: float, enough: int, progress: Progress) -> Ints:
    """By position, how many rows lie within the rdist `radius`. Counting stops at `enough`."""
    counts = np.zeros(len(tree.rows), np.int64)
    map_branches(lambda branch: _count_branch(tree, radius, enough, counts, branch), tree, progress)
    return counts


@kernel
def _count_branch(tree: KdTree, radius: float, enough: int, counts: Ints, branch: int) -> None:
    nodes = tree.nodes
    queries = np.empty(LEAF_SIZE, np.int64)
    points, out = np.empty((LEAF_SIZE, len(tree.columns))), np.empty(LEAF_SIZE)
    stack = np.empty(tree.depth + 1, np.int64)
    for leaf in range(branch, nodes[branch, AFTER]):
        if not is_leaf(tree, leaf):
            continue
        first, n_queries = nodes[leaf, START], node_size(tree, leaf)
        copy_points(tree, leaf, points)
        for i in range(n_queries):
            queries[i] = i
        stack[0], top = 0, 0
        while top >= 0 and n_queries:
            node = stack[top]
            top -= 1
            if min_rdist_dual(tree, leaf, node) > radius:
                continue
            is_within = max_rdist_dual(tree, leaf, node) <= radius
            if not is_within and not is_leaf(tree, node):
                left, right = children(tree, node)
                # The leaf's own side first, as neighbours there end the count soonest.
                stack[top + 1], stack[top + 2] = (right, left) if leaf < right else (left, right)
                top += 2
                continue
            size, n_left = node_size(tree, node), 0
            for s in range(n_queries):
                i = queries[s]
                if is_within:
                    counts[first + i] += size
                elif min_rdist(tree, points, i, node) <= radius:
                    scan_leaf(tree, points, i, node, out)
                    if node == leaf:
                        out[i] = 0.0  # gower puts a row with no values at 1 from itself
                    counts[first + i] += _count_within(out, size, radius)
                queries[n_left] = i
                n_left += counts[first + i] < enough
            n_queries = n_left


@step
def _count_within(rdists: Floats, size: int, radius: float) -> int:
    count = 0
    for j in range(len(rdists)):
        count += (rdists[j] <= radius) & (j < size)
    return count
