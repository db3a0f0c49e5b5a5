"""Counting neighbours and linking core rows on a k-d tree.

A node that lies wholly within the radius is counted without measuring its rows. Linking goes down
pairs of nodes, and skips a pair whose rows are already known to be in one cluster.
"""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.neighbours.kdtree import (
    AFTER,
    LEAF_SIZE,
    START,
    STOP,
    KdTree,
    branches,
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
from dbcluster.core.geometry.neighbours.union_find import find, number_sets, unite, unite_in_threads
from dbcluster.runtime.jit import kernel, step


def count_in_tree(
    tree: KdTree, radius: float, enough: float, weights: Floats, progress: Progress
) -> Floats:
    """By position, the weight of the rows within the rdist `radius`. Counting stops at `enough`.

    `weights` are by position too.
    """
    counts = np.zeros(len(tree.rows))
    totals = _node_weights(tree, weights)
    map_branches(
        partial(_count_branch, tree, radius, enough, weights, totals, counts), tree, progress
    )
    return counts


@kernel
def _node_weights(tree: KdTree, weights: Floats) -> Floats:
    totals = np.zeros(len(tree.nodes))
    for node in range(len(totals) - 1, -1, -1):
        if not len(weights):
            totals[node] = node_size(tree, node)
        elif is_leaf(tree, node):
            for position in range(tree.nodes[node, START], tree.nodes[node, STOP]):
                totals[node] += weights[position]
        else:
            left, right = children(tree, node)
            totals[node] = totals[left] + totals[right]
    return totals


@kernel
def _count_branch(
    tree: KdTree,
    radius: float,
    enough: float,
    weights: Floats,
    node_weights: Floats,
    counts: Floats,
    branch: int,
) -> None:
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
                    counts[first + i] += node_weights[node]
                elif min_rdist(tree, points, i, node) <= radius:
                    scan_leaf(tree, points, i, node, out)
                    if node == leaf:
                        out[i] = 0.0  # gower puts a row with no values at 1 from itself
                    if len(weights):
                        for j in range(size):
                            counts[first + i] += weights[nodes[node, START] + j] * (
                                out[j] <= radius
                            )
                    else:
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


class _Sets(NamedTuple):
    parents: Ints  # by position
    is_connected: Bools  # by node: whether its rows are known to be in one set


def link_in_tree(tree: KdTree, radius: float, progress: Progress) -> Ints:
    """Each position's connected component, where rows within the rdist `radius` are linked."""
    sets = _Sets(np.arange(len(tree.rows)), np.zeros(len(tree.nodes), bool))
    map_branches(lambda node: _link(tree, radius, sets, node, node), tree, part(progress, 0, 0.2))
    pairs = list(itertools.combinations(branches(tree), 2))

    def link_pair(parents: Ints, index: int) -> None:
        _link(tree, radius, _Sets(parents, sets.is_connected.copy()), *pairs[index])

    unite_in_threads(sets.parents, link_pair, len(pairs), part(progress, 0.2, 1))
    number_sets(sets.parents)
    return sets.parents


@kernel
def _link(tree: KdTree, radius: float, sets: _Sets, a: int, b: int) -> None:
    """Join the rows of node a to their neighbours in node b, which may be the same node."""
    nodes, parents, is_connected = tree.nodes, sets.parents, sets.is_connected
    points, out = np.empty((LEAF_SIZE, len(tree.columns))), np.empty(LEAF_SIZE)
    stack = [(a, b)]
    while stack:
        a, b = stack.pop()
        if min_rdist_dual(tree, a, b) > radius:
            continue
        a_is_connected = _check_connected(nodes, parents, is_connected, a)
        if a_is_connected & _check_connected(nodes, parents, is_connected, b) and (
            find(parents, nodes[a, START]) == find(parents, nodes[b, START])
        ):
            continue
        if node_size(tree, a) < node_size(tree, b):
            a, b = b, a
        if is_leaf(tree, a):
            a, b = b, a
        if is_leaf(tree, a):
            _link_leaves(tree, radius, sets, a, b, points, out)
            continue
        left, right = children(tree, a)
        if a == b:  # each half first, so that the pair finds them connected
            stack.append((left, right))
            stack.append((right, right))
            stack.append((left, left))
        else:
            stack.append((right, b))
            stack.append((left, b))


@step
def _link_leaves(
    tree: KdTree, radius: float, sets: _Sets, a: int, b: int, points: Floats, out: Floats
) -> None:
    nodes, parents, is_connected = tree.nodes, sets.parents, sets.is_connected
    first, start = nodes[a, START], nodes[b, START]
    copy_points(tree, a, points)
    for i in range(node_size(tree, a)):
        if is_connected[b] and find(parents, first + i) == find(parents, start):
            if is_connected[a]:
                break
        elif min_rdist(tree, points, i, b) <= radius:
            scan_leaf(tree, points, i, b, out)
            for j in range(node_size(tree, b)):
                if out[j] <= radius:
                    unite(parents, first + i, start + j)
                    if is_connected[b]:
                        break
            _check_connected(nodes, parents, is_connected, b)


@step
def _check_connected(nodes: Ints, parents: Ints, is_connected: Bools, node: int) -> bool:
    """Whether the node's rows are now in one set. Above a leaf, it trusts the children's marks."""
    if not is_connected[node]:
        root, position = find(parents, nodes[node, START]), nodes[node, START] + 1
        if nodes[node, AFTER] == node + 1:
            while position < nodes[node, STOP] and find(parents, position) == root:
                position += 1
            is_connected[node] = position == nodes[node, STOP]
        else:
            right = nodes[node + 1, AFTER]
            is_joined = find(parents, nodes[right, START]) == root
            is_connected[node] = is_connected[node + 1] & is_connected[right] & is_joined
    return is_connected[node]
