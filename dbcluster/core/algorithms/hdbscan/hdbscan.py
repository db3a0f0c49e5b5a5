"""HDBSCAN* (Campello, Moulavi and Sander, 2013), exact and in linear memory.

A row's core distance reaches to its `min_points`th nearest row. Two rows are linked at their
mutual reachability distance: the largest of their distance and their two core distances. Single
linkage on that gives DBSCAN's clusters for every eps at once. Of this hierarchy, the clusters that
last longest are kept, and the other rows are noise. Given k, the same tree is cut into k parts.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Problem, Tree
from dbcluster.core.algorithms.hdbscan.condensed_tree import (
    Selection,
    condense,
    select_by_excess_of_mass,
)
from dbcluster.core.algorithms.hdbscan.cut_into_k import cut_into_k
from dbcluster.core.algorithms.labellers import Labeller
from dbcluster.core.algorithms.trees import tree_from_edges
from dbcluster.core.data.arrays import NOISE, Bools, Floats, Labels
from dbcluster.core.data.findings import Caution
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.kdtree import tree_bytes
from dbcluster.core.geometry.neighbours.nearest import index_for, kth_nearest
from dbcluster.core.geometry.neighbours.spanning_tree import spanning_tree, spanning_tree_bytes
from dbcluster.core.geometry.resolution import across_grid
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.rowwise import map_rows
from dbcluster.runtime.spill import allocate
from dbcluster.runtime.threads import thread_count

_MIN_POINTS = 5
_N_EXTRAS = 3
_NO_LIMIT = 1e300


@dataclass(frozen=True)
class NearestDenseRow(Labeller, rule="nearest_dense_row"):
    """The cluster of the nearest fitted row, if that is nearer than the cluster's parting height.

    After its point, an anchor has that height (0 for noise), its cluster's peak, and its strength.
    """

    @property
    def n_dimensions(self) -> int:
        return self.anchors.shape[1] - _N_EXTRAS

    def on_dimensions(self, kept: Bools | slice) -> Labeller:
        points, extras = np.hsplit(self.anchors, [self.n_dimensions])
        return replace(self, anchors=np.hstack([points[:, kept], extras]))

    def label(self, space: Space) -> Labels:
        return self.label_with_probabilities(space)[0]

    def label_with_probabilities(self, space: Space) -> tuple[Labels, Floats]:
        if not len(self.anchors):
            return np.full(space.n_rows, NOISE, np.int32), np.zeros(space.n_rows)
        points, extras = np.hsplit(self.anchors, [self.n_dimensions])
        index = index_for(space.with_points(points.copy()), space.n_rows)

        def fill(queries: Floats, labels: Labels, out: Floats) -> None:
            nearest, distances = kth_nearest(index, queries, 1)
            births, peaks, strengths = extras[nearest].T
            is_member = distances < births
            labels[:] = np.where(is_member, self.labels[nearest], NOISE)
            out[:] = np.minimum(strengths, _strengths(peaks, distances)) * is_member

        found = allocate(space.n_rows, np.int32), allocate(space.n_rows, np.float64)
        map_rows(fill, space.points, writes=found, size=min(2048, space.n_rows // 4))
        return found


def begin(problem: Problem, progress: Progress) -> Clusterer:
    space, given_size = problem.space, problem.options.min_cluster_size
    usual = min(_MIN_POINTS, max(2, space.n_rows // 10), given_size or _MIN_POINTS)
    min_points = problem.options.min_points or usual
    edges = spanning_tree(space, progress, min(min_points, space.n_rows))
    tree = tree_from_edges(*edges)
    progress(1.0)

    def cluster(k: int, progress: Progress) -> Clustering:
        if k:
            min_size = given_size and _in_sample(problem, given_size)
            labels = cut_into_k(space.points, edges, tree, k, min_size)
            fitted = _every_row_labelled(space, tree, labels)
        else:
            fitted = _most_stable(problem, tree)
        progress(1.0)
        return replace(fitted, chosen=fitted.chosen | {"min_points": min_points})

    return cluster


def memory(problem: Problem, _: int) -> int:
    space = problem.space
    searching = max(spanning_tree_bytes(space), tree_bytes(space)) + (4 << 20) * thread_count()
    return max(searching, 2 * space.points.nbytes + 100 * space.n_rows) + 64 * space.n_rows


def _in_sample(problem: Problem, size: int) -> int:
    return max(2, round(size * problem.sampled_share))


def _most_stable(problem: Problem, tree: Tree) -> Clustering:
    space = problem.space
    default_size = max(2, math.sqrt(space.n_rows)) / problem.sampled_share
    size = problem.options.min_cluster_size or round(default_size)
    # Copies lie at height 0, where the density would be infinite.
    positive = tree.heights[tree.heights > 0]
    finest = float(positive[0]) / 2 if len(positive) else 1.0
    # Stripes along a column of counts are clusters only where there are no others.
    stripes = across_grid(space, 0.0) and across_grid(space, float(np.median(tree.heights)))
    for floor in sorted({max(stripes, finest), finest}, reverse=True):
        raised = replace(tree, heights=np.maximum(tree.heights, floor))
        found = select_by_excess_of_mass(condense(raised, _in_sample(problem, size)))
        if len(found.births):
            break
    cautions = () if len(found.births) else (_all_noise(size),)
    chosen = {"min_cluster_size": size}
    return replace(_clustering(space, found), cautions=cautions, chosen=chosen)


def _clustering(space: Space, found: Selection) -> Clustering:
    labels, strengths, births, peaks = found
    extras = np.append(births, 0.0)[labels], np.append(peaks, 0.0)[labels], strengths
    anchors = np.column_stack([space.points, *extras])
    labeller = NearestDenseRow(anchors, labels, np.arange(space.n_rows))
    return Clustering(labels, labeller, probabilities=strengths)


def _every_row_labelled(space: Space, tree: Tree, labels: Labels) -> Clustering:
    """A row's strength is its density as a share of the median in its part, up to 1."""
    heights = np.zeros(2 * space.n_rows - 1)
    heights[tree.left] = heights[tree.right] = tree.heights
    heights = heights[: space.n_rows]  # at which each row first joins another
    by_part = np.split(heights[np.argsort(labels)], np.cumsum(np.bincount(labels))[:-1])
    peaks = np.array([np.median(each) for each in by_part])
    strengths = _strengths(peaks[labels], heights)
    return _clustering(space, Selection(labels, strengths, np.full(len(peaks), _NO_LIMIT), peaks))


def _strengths(peaks: Floats, heights: Floats) -> Floats:
    return np.divide(peaks, heights, out=np.ones(len(heights)), where=heights > peaks)


def _all_noise(size: int) -> Caution:
    return Caution(
        "all_noise",
        f"Every row is noise: the rows never fall into two dense groups of {size:,} rows or more. "
        "Lower min_cluster_size, or give k to have every row labelled.",
    )
