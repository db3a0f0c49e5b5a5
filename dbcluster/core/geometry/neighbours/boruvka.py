"""Borůvka's minimum spanning tree on a k-d tree (March, Ram and Gray, 2010).

In each round, every component finds its shortest edge to another, and all those edges are added.
The rows of a leaf search together. They skip a node that lies wholly in their own component, or
farther away than the shortest edge that their component has found so far.

An edge is as long as the largest of its rows' distance and their two core distances. So a row
stops searching once its component has an edge as short as its own core distance, and a node is
skipped if all of its rows have larger ones (McInnes and Healy, 2017).
"""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.neighbours.kdtree import (
    AFTER,
    LEAF_SIZE,
    START,
    STOP,
    KdTree,
    children,
    copy_points,
    is_leaf,
    map_branches,
    min_rdist,
    min_rdist_dual,
    node_size,
    scan_leaf,
)
from dbcluster.core.geometry.neighbours.union_find import number_sets, unite
from dbcluster.runtime.jit import ZERO, kernel, step

_NONE = -1


class _Forest(NamedTuple):
    """What the rounds know, by position or by node."""

    components: Ints
    node_components: Ints  # _NONE where a node holds several
    neighbours: Ints  # the nearest position in another component, or _NONE if unknown
    rdists: Floats  # to the neighbour; without one, the least that it can be
    cores: Floats
    node_cores: Floats  # the least in each node


class _Search(NamedTuple):
    """The search on behalf of one leaf."""

    bounds: Floats  # by component, its shortest edge so far
    queries: Ints  # the positions that could have a shorter one
    floors: Floats  # by query, the least that its edge can be
    points: Floats
    out: Floats
    stack: Ints
    stack_rdists: Floats


def boruvka(tree: KdTree, cores: Floats, progress: Progress) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its rdist. `cores` are reduced distances too, by position."""
    n_rows = n_components = len(tree.rows)
    node_components = np.full(len(tree.nodes), _NONE)
    neighbours, node_cores = np.full(n_rows, _NONE), _least_in_nodes(tree.nodes, cores)
    forest = _Forest(
        np.arange(n_rows), node_components, neighbours, cores.copy(), cores, node_cores
    )
    ends, rdists = np.empty((2, n_rows - 1), np.int64), np.empty(n_rows - 1)
    while n_components > 1:
        # A round at least halves the components.
        start, stop = (1 - math.log(n, n_rows) for n in (n_components, n_components // 2))
        exits = _search_round(tree, forest, n_components, part(progress, start, stop))
        n_components = _join(tree.rows, forest, exits, ends, rdists)
        _mark_nodes(tree.nodes, forest.components, node_components)
    return ends[0], ends[1], rdists


def _search_round(tree: KdTree, forest: _Forest, n_components: int, progress: Progress) -> Ints:
    """The position where each component's shortest edge leaves it."""
    exits, known_rdists = np.empty(n_components, np.int64), np.full(n_components, np.inf)
    _shorten_exits(forest, exits, known_rdists)

    def search(branch: int) -> None:
        size, depth = LEAF_SIZE, tree.depth + 1
        scratch = _Search(
            bounds=np.empty(n_components),
            queries=np.empty(size, np.int64),
            floors=np.empty(size),
            points=np.empty((size, len(tree.columns))),
            out=np.empty(size),
            stack=np.empty(depth, np.int64),
            stack_rdists=np.empty(depth),
        )
        _search_branch(tree, forest, scratch, known_rdists, branch)

    map_branches(search, tree, progress)
    _shorten_exits(forest, exits, known_rdists)
    return exits


@kernel
def _least_in_nodes(nodes: Ints, values: Floats) -> Floats:
    least = np.full(len(nodes), np.inf)
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, AFTER] > node + 1:
            least[node] = min(least[node + 1], least[nodes[node + 1, AFTER]])
        else:
            for at in range(nodes[node, START], nodes[node, STOP]):
                least[node] = min(least[node], values[at])
    return least


@kernel
def _shorten_exits(forest: _Forest, exits: Ints, rdists: Floats) -> None:
    for at in range(len(forest.components)):
        component = forest.components[at]
        if (forest.neighbours[at] != _NONE) & (forest.rdists[at] < rdists[component]):
            exits[component], rdists[component] = at, forest.rdists[at]


@kernel
def _join(rows: Ints, forest: _Forest, exits: Ints, ends: Ints, rdists: Floats) -> int:
    """Add each component's shortest edge, unless ties make it a cycle. Counts the components."""
    components, neighbours = forest.components, forest.neighbours
    parents = np.arange(len(exits))
    edge = len(components) - len(exits)
    for at in exits:
        if unite(parents, components[at], components[neighbours[at]]):
            ends[0, edge], ends[1, edge] = rows[at], rows[neighbours[at]]
            rdists[edge] = forest.rdists[at]
            edge += 1
    n_components = number_sets(parents)
    for at in range(len(components)):
        components[at] = parents[components[at]]
    for at in range(len(components)):
        neighbour = neighbours[at]
        neighbours[at] = _NONE if components[neighbour] == components[at] else neighbour
    return n_components


@kernel
def _mark_nodes(nodes: Ints, components: Ints, node_components: Ints) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        component, is_mixed = components[nodes[node, START]], False
        if nodes[node, AFTER] > node + 1:
            right = nodes[node + 1, AFTER]
            is_mixed = node_components[node + 1] != component or node_components[right] != component
        elif node_components[node] == _NONE:
            for at in range(nodes[node, START], nodes[node, STOP]):
                is_mixed |= components[at] != component
        node_components[node] = _NONE if is_mixed else component


@kernel
def _search_branch(
    tree: KdTree, forest: _Forest, search: _Search, known_rdists: Floats, branch: int
) -> None:
    """Find a neighbour for each row that could have its component's shortest edge."""
    nodes, bounds = tree.nodes, search.bounds
    components, neighbours, rdists = forest.components, forest.neighbours, forest.rdists
    # Each branch has its own bounds: shared ones would let the threads' timing settle ties.
    for at in range(nodes[branch, START], nodes[branch, STOP]):
        bounds[components[at]] = known_rdists[components[at]]
    for leaf in range(branch, nodes[branch, AFTER]):
        if not is_leaf(tree, leaf):
            continue
        n_queries, radius = ZERO, 0.0
        for at in range(nodes[leaf, START], nodes[leaf, STOP]):
            search.queries[n_queries], search.floors[n_queries] = at, rdists[at]
            n_queries += (neighbours[at] == _NONE) & (rdists[at] < bounds[components[at]])
        for s in range(n_queries):
            radius = max(radius, bounds[components[search.queries[s]]])
        _search_from(tree, forest, search, leaf, n_queries, radius)
        # The search stopped at the bound, so a neighbour beyond it may not be the nearest.
        for s in range(n_queries):
            at = search.queries[s]
            bound = bounds[components[at]]
            neighbours[at] = _NONE if rdists[at] > bound else neighbours[at]
            rdists[at] = max(bound, search.floors[s])


@step
def _search_from(
    tree: KdTree, forest: _Forest, search: _Search, leaf: int, n_queries: int, radius: float
) -> None:
    """Visit the leaves within `radius`, the widest of the queries' bounds, near ones first."""
    stack, stack_rdists = search.stack, search.stack_rdists
    own_component, has_points = forest.node_components[leaf], False
    stack[0], stack_rdists[0], top = 0, 0.0, 0
    while top >= 0:
        node, rdist = stack[top], stack_rdists[top]
        top -= 1
        is_own = (forest.node_components[node] == own_component) & (own_component != _NONE)
        if is_own | (max(rdist, forest.node_cores[node]) >= radius):
            continue
        if is_leaf(tree, node):
            if not has_points:
                copy_points(tree, leaf, search.points)
                has_points = True
            radius = _visit(tree, forest, search, leaf, n_queries, node)
            continue
        near, far = children(tree, node)
        near_rdist, far_rdist = min_rdist_dual(tree, leaf, near), min_rdist_dual(tree, leaf, far)
        if far_rdist < near_rdist:
            near, far, near_rdist, far_rdist = far, near, far_rdist, near_rdist
        stack[top + 1], stack_rdists[top + 1] = far, far_rdist
        stack[top + 2], stack_rdists[top + 2] = near, near_rdist
        top += 2


@step
def _visit(
    tree: KdTree, forest: _Forest, search: _Search, leaf: int, n_queries: int, other: int
) -> float:
    """Offer the rows of the `other` leaf to each query. Gives the radius still to search."""
    start, radius = tree.nodes[other, START], 0.0
    for s in range(n_queries):
        at = search.queries[s]
        component, i = forest.components[at], at - tree.nodes[leaf, START]
        bound, neighbour = search.bounds[component], _NONE
        if search.floors[s] >= bound:
            continue
        may_help = (component != forest.node_components[other]) & (forest.node_cores[other] < bound)
        if may_help and min_rdist(tree, search.points, i, other) < bound:
            scan_leaf(tree, search.points, i, other, search.out)
            for j in range(node_size(tree, other)):
                if (search.out[j] < bound) & (forest.components[start + j] != component):
                    rdist = max(search.out[j], forest.cores[start + j], forest.cores[at])
                    neighbour = start + j if rdist < bound else neighbour
                    bound = min(bound, rdist)
            if neighbour != _NONE:
                search.bounds[component] = forest.rdists[at] = bound
                forest.neighbours[at] = neighbour
        radius = max(radius, bound if search.floors[s] < bound else 0.0)
    return radius
