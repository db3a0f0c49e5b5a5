"""Joins core rows into clusters, skipping every pair of nodes that is known to be joined."""

import itertools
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
    min_rdist,
    min_rdist_dual,
    node_size,
    scan_leaf,
)
from dbcluster.core.geometry.neighbours.union_find import find, number_sets, unite, unite_in_threads
from dbcluster.runtime.jit import kernel, step


class _Sets(NamedTuple):
    parents: Ints  # by position
    is_whole: Bools  # by node: whether its rows are known to be in one set


def link_in_tree(tree: KdTree, radius: float, progress: Progress) -> Ints:
    """Each position's connected component, where rows within the rdist `radius` are linked."""
    sets = _Sets(np.arange(len(tree.rows)), np.zeros(len(tree.nodes), bool))
    map_branches(lambda node: _link(tree, radius, sets, node, node), tree, part(progress, 0, 0.2))
    pairs = list(itertools.combinations(branches(tree), 2))

    def link_pair(parents: Ints, index: int) -> None:
        _link(tree, radius, _Sets(parents, sets.is_whole.copy()), *pairs[index])

    unite_in_threads(sets.parents, link_pair, len(pairs), part(progress, 0.2, 1))
    number_sets(sets.parents)
    return sets.parents


@kernel
def _link(tree: KdTree, radius: float, sets: _Sets, a: int, b: int) -> None:
    """Join the rows of node a to their neighbours in node b, which may be the same node."""
    nodes, parents, is_whole = tree.nodes, sets.parents, sets.is_whole
    points, out = np.empty((LEAF_SIZE, len(tree.columns))), np.empty(LEAF_SIZE)
    stack = [(a, b)]
    while stack:
        a, b = stack.pop()
        if min_rdist_dual(tree, a, b) > radius:
            continue
        a_is_whole = _check_whole(nodes, parents, is_whole, a)
        if a_is_whole & _check_whole(nodes, parents, is_whole, b) and (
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
        if a == b:  # each half first, so that the pair finds them whole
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
    nodes, parents, is_whole = tree.nodes, sets.parents, sets.is_whole
    first, start = nodes[a, START], nodes[b, START]
    copy_points(tree, a, points)
    for i in range(node_size(tree, a)):
        if is_whole[b] and find(parents, first + i) == find(parents, start):
            if is_whole[a]:
                break
        elif min_rdist(tree, points, i, b) <= radius:
            scan_leaf(tree, points, i, b, out)
            for j in range(node_size(tree, b)):
                if out[j] <= radius:
                    unite(parents, first + i, start + j)
                    if is_whole[b]:
                        break
            _check_whole(nodes, parents, is_whole, b)


@step
def _check_whole(nodes: Ints, parents: Ints, is_whole: Bools, node: int) -> bool:
    """Whether the node's rows are now in one set. Above a leaf, it trusts the children's marks."""
    if not is_whole[node]:
        root, position = find(parents, nodes[node, START]), nodes[node, START] + 1
        if nodes[node, AFTER] == node + 1:
            while position < nodes[node, STOP] and find(parents, position) == root:
                position += 1
            is_whole[node] = position == nodes[node, STOP]
        else:
            right = nodes[node + 1, AFTER]
            is_joined = find(parents, nodes[right, START]) == root
            is_whole[node] = is_whole[node + 1] & is_whole[right] & is_joined
    return is_whole[node]
