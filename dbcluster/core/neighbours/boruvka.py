"""Boruvka's spanning tree: in each round, every piece joins its nearest other piece."""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.arrays import Floats, Ints
from dbcluster.core.neighbours.gaps import copy_points, gap_to_node, is_leaf, node_gap, point_gaps
from dbcluster.core.neighbours.kdtree import AFTER, START, STOP, KdTree, branches
from dbcluster.core.neighbours.union_find import number_sets, unite
from dbcluster.core.progress import Progress
from dbcluster.jit import inline, kernel
from dbcluster.threads import map_items

_NONE = -1


class _Forest(NamedTuple):
    """What the rounds know, all by place but `node_pieces`."""

    pieces: Ints
    node_pieces: Ints  # _NONE where a node holds several
    partners: Ints  # the nearest place in another piece, or _NONE if unknown
    gaps: Floats  # to the partner; without one, the least that it can be


def boruvka(tree: KdTree, progress: Progress) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its gap."""
    n_rows = n_pieces = len(tree.rows)
    node_pieces = np.full(len(tree.nodes), _NONE)
    forest = _Forest(np.arange(n_rows), node_pieces, np.full(n_rows, _NONE), np.zeros(n_rows))
    ends, gaps = np.empty((2, n_rows - 1), np.int64), np.empty(n_rows - 1)
    while n_pieces > 1:
        exits = _search(tree, forest, n_pieces)
        n_pieces = _join(tree, forest, exits, ends, gaps)
        progress(1 - math.log(n_pieces) / math.log(n_rows))
    return ends[0], ends[1], gaps


def _search(tree: KdTree, forest: _Forest, n_pieces: int) -> Ints:
    """The place where each piece's shortest edge leaves it."""
    _, known_gaps = _shortest_exits(forest, n_pieces)
    map_items(lambda branch: _search_branch(tree, forest, known_gaps, branch), branches(tree))
    return _shortest_exits(forest, n_pieces)[0]


@kernel
def _shortest_exits(forest: _Forest, n_pieces: int) -> tuple[Ints, Floats]:
    exits, gaps = np.empty(n_pieces, np.int64), np.empty(n_pieces)
    gaps[:] = np.inf
    for place in range(len(forest.pieces)):
        piece = forest.pieces[place]
        if (forest.partners[place] != _NONE) & (forest.gaps[place] < gaps[piece]):
            exits[piece], gaps[piece] = place, forest.gaps[place]
    return exits, gaps


@kernel
def _join(tree: KdTree, forest: _Forest, exits: Ints, ends: Ints, gaps: Floats) -> int:
    """Add the pieces' shortest edges, bar those that close a ring of ties. Counts the pieces."""
    pieces, node_pieces, partners = forest.pieces, forest.node_pieces, forest.partners
    parents = np.arange(len(exits))
    edge = len(pieces) - len(exits)
    for place in exits:
        if unite(parents, pieces[place], pieces[partners[place]]):
            ends[0, edge], ends[1, edge] = tree.rows[place], tree.rows[partners[place]]
            gaps[edge] = forest.gaps[place]
            edge += 1
    n_pieces = number_sets(parents)
    for place in range(len(pieces)):
        pieces[place] = parents[pieces[place]]
    for place in range(len(pieces)):
        partner = partners[place]
        partners[place] = _NONE if pieces[partner] == pieces[place] else partner
    for node in range(len(node_pieces) - 1, -1, -1):
        piece, is_mixed = pieces[tree.nodes[node, START]], False
        if is_leaf(tree, node):
            for other in pieces[tree.nodes[node, START] : tree.nodes[node, STOP]]:
                is_mixed |= other != piece
        else:
            right = tree.nodes[node + 1, AFTER]
            is_mixed = node_pieces[node + 1] != piece or node_pieces[right] != piece
        node_pieces[node] = _NONE if is_mixed else piece
    return n_pieces


@kernel
def _search_branch(tree: KdTree, forest: _Forest, known_gaps: Floats, branch: int) -> None:
    """Find a partner for each row that could have its piece's shortest edge."""
    nodes, pieces, partners, gaps = tree.nodes, forest.pieces, forest.partners, forest.gaps
    # Sharing bounds between threads would let their timing settle ties.
    bounds = np.empty(len(known_gaps))
    for piece in pieces[nodes[branch, START] : nodes[branch, STOP]]:
        bounds[piece] = known_gaps[piece]
    seekers, points = (
        np.empty(tree.leaf_size, np.int64),
        np.empty((tree.leaf_size, len(tree.columns))),
    )
    out = np.empty(tree.leaf_size)
    pending, pending_gaps = np.empty(tree.depth + 1, np.int64), np.empty(tree.depth + 1)
    for leaf in range(branch, nodes[branch, AFTER]):
        if not is_leaf(tree, leaf):
            continue
        first, n_seekers, reach = nodes[leaf, START], 0, 0.0
        for place in range(first, nodes[leaf, STOP]):
            seekers[n_seekers] = place
            n_seekers += (partners[place] == _NONE) & (gaps[place] < bounds[pieces[place]])
        if n_seekers == 0:
            continue
        for i in range(n_seekers):
            reach = max(reach, bounds[pieces[seekers[i]]])
        copy_points(tree.columns, first, nodes[leaf, STOP], points)
        own_piece = forest.node_pieces[leaf]
        pending[0], pending_gaps[0], top = 0, 0.0, 0
        while top >= 0:
            node, gap = pending[top], pending_gaps[top]
            top -= 1
            if gap >= reach or forest.node_pieces[node] == own_piece != _NONE:
                continue
            if is_leaf(tree, node):
                reach = 0.0
                start = nodes[node, START]
                for i in range(n_seekers):
                    place = seekers[i]
                    piece = pieces[place]
                    bound = bounds[piece]
                    if (
                        gap < bound
                        and piece != forest.node_pieces[node]
                        and gap_to_node(tree, points, place - first, node) < bound
                    ):
                        point_gaps(
                            tree.metric, tree.table, points[place - first], tree.columns, start, out
                        )
                        partner = _NONE
                        for j in range(nodes[node, STOP] - start):
                            if (out[j] < bound) & (pieces[start + j] != piece):
                                bound, partner = out[j], start + j
                        if partner != _NONE:
                            bounds[piece], gaps[place], partners[place] = bound, bound, partner
                    reach = max(reach, bound)
                continue
            near, far = node + 1, nodes[node + 1, AFTER]
            near_gap, far_gap = node_gap(tree, leaf, near), node_gap(tree, leaf, far)
            if far_gap < near_gap:
                near, far, near_gap, far_gap = far, near, far_gap, near_gap
            pending[top + 1], pending_gaps[top + 1] = far, far_gap
            pending[top + 2], pending_gaps[top + 2] = near, near_gap
            top += 2
        # The search stopped at the piece's bound, so a partner beyond it may not be the nearest.
        for i in range(n_seekers):
            place = seekers[i]
            bound = bounds[pieces[place]]
            partners[place] = _NONE if gaps[place] > bound else partners[place]
            gaps[place] = bound
