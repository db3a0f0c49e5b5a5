"""Boruvka's spanning tree: in each round, every piece joins its nearest other piece."""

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
    map_branches,
)
from dbcluster.core.geometry.neighbours.union_find import number_sets, unite
from dbcluster.core.geometry.neighbours.walk import (
    children,
    copy_points,
    gap_to_node,
    is_leaf,
    node_gap,
    node_size,
    scan_leaf,
)
from dbcluster.runtime.jit import ZERO, kernel, step

_NONE = -1


class _Forest(NamedTuple):
    """What the rounds know, all by place but `node_pieces`."""

    pieces: Ints
    node_pieces: Ints  # _NONE where a node holds several
    partners: Ints  # the nearest place in another piece, or _NONE if unknown
    gaps: Floats  # to the partner; without one, the least that it can be


class _Search(NamedTuple):
    """The search on behalf of one leaf."""

    bounds: Floats  # by piece, its shortest edge so far
    seekers: Ints  # the places that could have a shorter one
    points: Floats
    out: Floats
    pending: Ints
    pending_gaps: Floats


def boruvka(tree: KdTree, progress: Progress) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its gap."""
    n_rows = n_pieces = len(tree.rows)
    node_pieces = np.full(len(tree.nodes), _NONE)
    forest = _Forest(np.arange(n_rows), node_pieces, np.full(n_rows, _NONE), np.zeros(n_rows))
    ends, gaps = np.empty((2, n_rows - 1), np.int64), np.empty(n_rows - 1)
    while n_pieces > 1:
        # A round at least halves the pieces.
        start, stop = (1 - math.log(n, n_rows) for n in (n_pieces, n_pieces // 2))
        exits = _search_round(tree, forest, n_pieces, part(progress, start, stop))
        n_pieces = _join(tree.rows, forest, exits, ends, gaps)
        _mark_nodes(tree.nodes, forest.pieces, node_pieces)
    return ends[0], ends[1], gaps


def _search_round(tree: KdTree, forest: _Forest, n_pieces: int, progress: Progress) -> Ints:
    """The place where each piece's shortest edge leaves it."""
    exits, known_gaps = np.empty(n_pieces, np.int64), np.full(n_pieces, np.inf)
    _shorten_exits(forest, exits, known_gaps)

    def search(branch: int) -> None:
        size, depth = LEAF_SIZE, tree.depth + 1
        scratch = _Search(
            bounds=np.empty(n_pieces),
            seekers=np.empty(size, np.int64),
            points=np.empty((size, len(tree.columns))),
            out=np.empty(size),
            pending=np.empty(depth, np.int64),
            pending_gaps=np.empty(depth),
        )
        _search_branch(tree, forest, scratch, known_gaps, branch)

    map_branches(search, tree, progress)
    _shorten_exits(forest, exits, known_gaps)
    return exits


@kernel
def _shorten_exits(forest: _Forest, exits: Ints, gaps: Floats) -> None:
    for place in range(len(forest.pieces)):
        piece = forest.pieces[place]
        if (forest.partners[place] != _NONE) & (forest.gaps[place] < gaps[piece]):
            exits[piece], gaps[piece] = place, forest.gaps[place]


@kernel
def _join(rows: Ints, forest: _Forest, exits: Ints, ends: Ints, gaps: Floats) -> int:
    """Add the pieces' shortest edges, bar those that close a ring of ties. Counts the pieces."""
    pieces, partners = forest.pieces, forest.partners
    parents = np.arange(len(exits))
    edge = len(pieces) - len(exits)
    for place in exits:
        if unite(parents, pieces[place], pieces[partners[place]]):
            ends[0, edge], ends[1, edge] = rows[place], rows[partners[place]]
            gaps[edge] = forest.gaps[place]
            edge += 1
    n_pieces = number_sets(parents)
    for place in range(len(pieces)):
        pieces[place] = parents[pieces[place]]
    for place in range(len(pieces)):
        partner = partners[place]
        partners[place] = _NONE if pieces[partner] == pieces[place] else partner
    return n_pieces


@kernel
def _mark_nodes(nodes: Ints, pieces: Ints, node_pieces: Ints) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        piece, is_mixed = pieces[nodes[node, START]], False
        if nodes[node, AFTER] > node + 1:
            right = nodes[node + 1, AFTER]
            is_mixed = node_pieces[node + 1] != piece or node_pieces[right] != piece
        elif node_pieces[node] == _NONE:
            for place in range(nodes[node, START], nodes[node, STOP]):
                is_mixed |= pieces[place] != piece
        node_pieces[node] = _NONE if is_mixed else piece


@kernel
def _search_branch(
    tree: KdTree, forest: _Forest, search: _Search, known_gaps: Floats, branch: int
) -> None:
    """Find a partner for each row that could have its piece's shortest edge."""
    nodes, bounds = tree.nodes, search.bounds
    pieces, partners, gaps = forest.pieces, forest.partners, forest.gaps
    # Sharing bounds between threads would let their timing settle ties.
    for place in range(nodes[branch, START], nodes[branch, STOP]):
        bounds[pieces[place]] = known_gaps[pieces[place]]
    for leaf in range(branch, nodes[branch, AFTER]):
        if not is_leaf(tree, leaf):
            continue
        n_seekers, reach = ZERO, 0.0
        for place in range(nodes[leaf, START], nodes[leaf, STOP]):
            search.seekers[n_seekers] = place
            n_seekers += (partners[place] == _NONE) & (gaps[place] < bounds[pieces[place]])
        for s in range(n_seekers):
            reach = max(reach, bounds[pieces[search.seekers[s]]])
        _search_from(tree, forest, search, leaf, n_seekers, reach)
        # The search stopped at the piece's bound, so a partner beyond it may not be the nearest.
        for s in range(n_seekers):
            place = search.seekers[s]
            bound = bounds[pieces[place]]
            partners[place] = _NONE if gaps[place] > bound else partners[place]
            gaps[place] = bound


@step
def _search_from(
    tree: KdTree, forest: _Forest, search: _Search, leaf: int, n_seekers: int, reach: float
) -> None:
    """Visit the leaves within `reach`, the widest of the seekers' bounds, near ones first."""
    pending, pending_gaps = search.pending, search.pending_gaps
    own_piece, has_points = forest.node_pieces[leaf], False
    pending[0], pending_gaps[0], top = 0, 0.0, 0
    while top >= 0:
        node, gap = pending[top], pending_gaps[top]
        top -= 1
        if (gap >= reach) | ((forest.node_pieces[node] == own_piece) & (own_piece != _NONE)):
            continue
        if is_leaf(tree, node):
            if not has_points:
                copy_points(tree, leaf, search.points)
                has_points = True
            reach = _visit(tree, forest, search, leaf, n_seekers, node)
            continue
        near, far = children(tree, node)
        near_gap, far_gap = node_gap(tree, leaf, near), node_gap(tree, leaf, far)
        if far_gap < near_gap:
            near, far, near_gap, far_gap = far, near, far_gap, near_gap
        pending[top + 1], pending_gaps[top + 1] = far, far_gap
        pending[top + 2], pending_gaps[top + 2] = near, near_gap
        top += 2


@step
def _visit(
    tree: KdTree, forest: _Forest, search: _Search, leaf: int, n_seekers: int, other: int
) -> float:
    """Offer the rows of the `other` leaf to each seeker. Gives the widest bound afterwards."""
    start, reach = tree.nodes[other, START], 0.0
    for s in range(n_seekers):
        place = search.seekers[s]
        piece, i = forest.pieces[place], place - tree.nodes[leaf, START]
        bound, partner = search.bounds[piece], _NONE
        if (piece != forest.node_pieces[other]) & (
            gap_to_node(tree, search.points, i, other) < bound
        ):
            scan_leaf(tree, search.points, i, other, search.out)
            for j in range(node_size(tree, other)):
                if (search.out[j] < bound) & (forest.pieces[start + j] != piece):
                    bound, partner = search.out[j], start + j
            if partner != _NONE:
                search.bounds[piece] = forest.gaps[place] = bound
                forest.partners[place] = partner
        reach = max(reach, bound)
    return reach
