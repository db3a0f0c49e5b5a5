"""The steps that every search of a k-d tree is made of."""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.geometry.neighbours.kdtree import AFTER, START, STOP, KdTree
from dbcluster.core.geometry.neighbours.reduced_distance import box_gap, point_gaps
from dbcluster.core.geometry.space import GOWER
from dbcluster.runtime.jit import step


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
    """Gaps from point i to the leaf's rows. What `out` holds beyond those means nothing."""
    point_gaps(tree.metric, tree.table, points[i], tree.columns, tree.nodes[leaf, START], out)


@step
def gap_to_node(tree: KdTree, points: Floats, i: int, node: int) -> float:
    return box_gap(tree.metric, tree.table, points, points, i, tree.lows, tree.highs, node)


@step
def node_gap(tree: KdTree, a: int, b: int) -> float:
    return box_gap(tree.metric, tree.table, tree.lows, tree.highs, a, tree.lows, tree.highs, b)


@step
def node_span(tree: KdTree, a: int, b: int) -> float:
    """The most that a gap between rows of two nodes can be."""
    span = box_gap(tree.metric, tree.table, tree.highs, tree.lows, a, tree.highs, tree.lows, b)
    return np.inf if tree.metric == GOWER else span  # a missing value can lengthen a gower distance
