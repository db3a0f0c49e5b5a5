"""Finds the core rows and links them into clusters, by whichever search suits the rows."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.dbscan.cores_by_blocks import count_in_blocks, link_in_blocks
from dbcluster.core.algorithms.dbscan.cores_by_tree import count_in_tree, link_in_tree
from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.data.weights import take_weights
from dbcluster.core.geometry.neighbours.kdtree import Index, KdTree, prune_tree
from dbcluster.core.geometry.neighbours.reduced_distance import to_rdist


@dataclass(frozen=True)
class Cores:
    labels: Labels  # NOISE for a row that is not core
    border_candidates: Ints  # not core, but with a neighbour
    tree: KdTree | None = None  # of the core rows


def find_cores(
    index: Index, eps: float, min_points: float, weights: Floats, progress: Progress
) -> Cores:
    """`weights` are those of the indexed rows."""
    enough = min_points * (1 - 1e-12)  # ten weights of 0.1 add up to just under 1
    radius = to_rdist(index.metric, eps)
    counting, linking = part(progress, 0, 0.5), part(progress, 0.5, 1)
    if isinstance(index, KdTree):
        rows, weights = index.rows, take_weights(weights, index.rows)
        counts = count_in_tree(index, radius, enough, weights, counting)
    else:
        rows, counts = np.arange(index.n_rows), count_in_blocks(index, radius, enough, counting)
    is_core = counts >= enough
    labels = np.full(len(rows), NOISE, np.int32)
    if not is_core.any():
        return Cores(labels, rows[:0])
    if isinstance(index, KdTree):
        tree = prune_tree(index, is_core)
        sets = link_in_tree(tree, radius, linking)
    else:
        tree, sets = None, link_in_blocks(index.take(is_core), radius, linking)
    core_rows = rows[is_core]
    labels[core_rows] = _numbered_by_first_row(sets, core_rows)
    return Cores(labels, rows[~is_core & (counts > (weights if len(weights) else 1))], tree)


def _numbered_by_first_row(sets: Ints, rows: Ints) -> Ints:
    first_rows = np.full(sets.max() + 1, rows.max())
    np.minimum.at(first_rows, sets, rows)
    return np.argsort(np.argsort(first_rows))[sets]
