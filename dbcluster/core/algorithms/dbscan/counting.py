"""Counts each row's neighbours, as far as it matters."""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.kdtree import AFTER, LEAF_SIZE, START, KdTree, map_branches
from dbcluster.core.geometry.neighbours.walk import (
    children,
    copy_points,
    gap_to_node,
    is_leaf,
    node_gap,
    node_size,
    node_span,
    scan_leaf,
)
from dbcluster.runtime.jit import kernel, step


def count_in_tree(tree: KdTree, reach: float, enough: int, progress: Progress) -> Ints:
    """By place, the rows within a gap of `reach`, itself included. Counting stops at `enough`."""
    counts = np.zeros(len(tree.rows), np.int64)
    map_branches(lambda branch: _count_branch(tree, reach, enough, counts, branch), tree, progress)
    return counts


@kernel
def _count_branch(tree: KdTree, reach: float, enough: int, counts: Ints, branch: int) -> None:
    nodes = tree.nodes
    seekers = np.empty(LEAF_SIZE, np.int64)
    points, out = np.empty((LEAF_SIZE, len(tree.columns))), np.empty(LEAF_SIZE)
    pending = np.empty(tree.depth + 1, np.int64)
    for leaf in range(branch, nodes[branch, AFTER]):
        if not is_leaf(tree, leaf):
            continue
        first, n_seekers = nodes[leaf, START], node_size(tree, leaf)
        copy_points(tree, leaf, points)
        for i in range(n_seekers):
            seekers[i] = i
        pending[0], top = 0, 0
        while top >= 0 and n_seekers:
            node = pending[top]
            top -= 1
            if node_gap(tree, leaf, node) > reach:
                continue
            is_within = node_span(tree, leaf, node) <= reach
            if not is_within and not is_leaf(tree, node):
                left, right = children(tree, node)
                # The leaf's own side first, as neighbours there end the count soonest.
                pending[top + 1], pending[top + 2] = (
                    (right, left) if leaf < right else (left, right)
                )
                top += 2
                continue
            size, n_left = node_size(tree, node), 0
            for s in range(n_seekers):
                i = seekers[s]
                if is_within:
                    counts[first + i] += size
                elif gap_to_node(tree, points, i, node) <= reach:
                    scan_leaf(tree, points, i, node, out)
                    if node == leaf:
                        out[i] = 0.0  # gower puts a row with no values at 1 from itself
                    counts[first + i] += _count_within(out, size, reach)
                seekers[n_left] = i
                n_left += counts[first + i] < enough
            n_seekers = n_left


@step
def _count_within(gaps: Floats, size: int, reach: float) -> int:
    count = 0
    for j in range(len(gaps)):
        count += (gaps[j] <= reach) & (j < size)
    return count
