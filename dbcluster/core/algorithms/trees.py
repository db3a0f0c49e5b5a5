"""Dendrograms: building one from its merges, and cutting it into flat clusters."""

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering, Tree
from dbcluster.core.algorithms.labellers import NearestRow
from dbcluster.core.algorithms.refusals import require_distinct_rows
from dbcluster.core.data.arrays import Bools, Floats, Ints, Labels
from dbcluster.core.geometry.neighbours.union_find import find
from dbcluster.core.geometry.resolution import with_rounding
from dbcluster.core.geometry.space import Space
from dbcluster.errors import InputError, UnreachableKError
from dbcluster.runtime.jit import kernel

# Two rows, and the height at which their clusters merge.
Edges = tuple[Ints, Ints, Floats]


def tree_from_edges(first_rows: Ints, second_rows: Ints, heights: Floats) -> Tree:
    """The tree whose step i joins the clusters of `first_rows[i]` and `second_rows[i]`."""
    left, right, sizes = (np.empty(len(heights), np.int64) for _ in range(3))
    _join(first_rows, second_rows, left, right, sizes)
    return Tree(left, right, heights, sizes)


def require_finite(distances: Floats) -> None:
    if not np.isfinite(distances).all():
        raise InputError(
            "Some rows are so far apart that their distance overflows. "
            'Use scale "standard", or leave out the extreme values.'
        )


def parents(tree: Tree) -> Ints:
    """Each node's parent, and -1 for the root."""
    n_rows = len(tree.heights) + 1
    result = np.full(2 * n_rows - 1, -1, np.int64)
    result[tree.left] = result[tree.right] = np.arange(n_rows, 2 * n_rows - 1)
    return result


def cut_tree(space: Space, tree: Tree, k: int | None, height: float = 0.0) -> Clustering:
    """Into k clusters, or else at a height. A new row takes the label of its nearest old one."""
    labels = (
        cut_by_height(tree, with_rounding(space, height)) if k is None else cut_by_count(tree, k)
    )
    return Clustering(labels, NearestRow.of_every_row(space, labels), tree=tree)


def cut_by_count(tree: Tree, k: int) -> Labels:
    """Exactly k clusters, by undoing the last k - 1 merges. Equal rows are never parted."""
    n_rows = len(tree.heights) + 1
    if not 1 <= k <= n_rows:
        raise UnreachableKError(
            f"A tree of {n_rows} rows can't be cut into {k} clusters. "
            f"Choose a k from 1 to {n_rows}."
        )
    n_copies = int(np.argmax(np.append(tree.heights, 1) > 0))  # they merge first, at height 0
    require_distinct_rows(n_rows - n_copies, k)
    return _labels(parents(tree), np.arange(n_rows - 1) < n_rows - k)


def cut_by_height(tree: Tree, height: float) -> Labels:
    """The largest subtrees that hold no merge above `height`."""
    parent = parents(tree)
    kept = tree.heights <= height
    _undo_ancestors(parent, kept)
    return _labels(parent, kept)


@kernel
def _join(first_rows: Ints, second_rows: Ints, left: Ints, right: Ints, sizes: Ints) -> None:
    n_rows = len(sizes) + 1
    parent = np.arange(2 * n_rows - 1)
    for step in range(n_rows - 1):
        a, b = find(parent, first_rows[step]), find(parent, second_rows[step])
        parent[a] = parent[b] = n_rows + step
        left[step], right[step] = min(a, b), max(a, b)
        size_a = 1 if a < n_rows else sizes[a - n_rows]
        size_b = 1 if b < n_rows else sizes[b - n_rows]
        sizes[step] = size_a + size_b


@kernel
def _undo_ancestors(parent: Ints, kept: Bools) -> None:
    """Under centroid linkage, a merge can be lower than one that it rests on."""
    n_rows = len(kept) + 1
    for step in range(n_rows - 2):
        if not kept[step]:
            kept[parent[n_rows + step] - n_rows] = False


@kernel
def _labels(parent: Ints, kept: Bools) -> Labels:
    """The clusters that the kept merges make, numbered in the order of their first rows."""
    n_rows = len(kept) + 1
    top = np.arange(len(parent))
    for node in range(len(parent) - 2, -1, -1):
        if kept[parent[node] - n_rows]:
            top[node] = top[parent[node]]
    numbers = np.zeros(len(parent), np.int32)
    labels = np.zeros(n_rows, np.int32)
    count = 0
    for row in range(n_rows):
        if numbers[top[row]] == 0:
            count += 1
            numbers[top[row]] = count
        labels[row] = numbers[top[row]] - 1
    return labels
