"""Agglomerative hierarchical clustering (Lance and Williams, 1967; Müllner, 2011).

Every row starts as a cluster, and the two closest clusters merge until one is left. The linkage
says what "closest" means, and decides how the tree is built:

- single: the edges of the minimum spanning tree, in order of length (Gower and Ross, 1969);
- ward and centroid: from each cluster's centre and size, in `ward_centroid`;
- complete and average: from stored distances between clusters, in `complete_average`.
"""

from dataclasses import replace

import numpy as np

from dbcluster.core.algorithms.agglomerative import complete_average, ward_centroid
from dbcluster.core.algorithms.clustering import Clusterer, Problem
from dbcluster.core.algorithms.trees import Edges, cut_tree, require_finite, tree_from_edges
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.duplicates import first_copies
from dbcluster.core.geometry.neighbours.spanning_tree import spanning_tree, spanning_tree_bytes
from dbcluster.core.geometry.space import EUCLIDEAN, Space
from dbcluster.options import Linkage

_BY_CENTRES = ("ward", "centroid")


def begin(problem: Problem, progress: Progress) -> Clusterer:
    linkage = _linkage(problem)
    if linkage == "single":
        first_rows, second_rows, heights = spanning_tree(problem.space, progress)
    else:
        first_rows, second_rows, heights = _merged_edges(problem.space, linkage, progress)
    require_finite(heights)
    if linkage != "centroid":  # only rounding can make the other linkages step down
        heights = np.maximum.accumulate(heights)
    tree = tree_from_edges(first_rows, second_rows, heights)
    progress(1.0)
    return lambda k, _: replace(cut_tree(problem.space, tree, k), chosen={"linkage": linkage})


def memory(problem: Problem, k: int) -> int:
    space, linkage = problem.space, _linkage(problem)
    if linkage == "single":
        return spanning_tree_bytes(space) + 64 * space.n_rows
    linear = 4 * space.points.nbytes + 240 * space.n_rows
    if linkage in _BY_CENTRES:
        return linear
    return linear + complete_average.memory(len(np.unique(first_copies(space.points))))


def _linkage(problem: Problem) -> Linkage:
    return problem.options.linkage or ("ward" if problem.space.metric == EUCLIDEAN else "average")


def _merged_edges(space: Space, linkage: Linkage, progress: Progress) -> Edges:
    """Joins equal rows at height 0, so that the quadratic work is in the distinct ones."""
    firsts = first_copies(space.points)
    distinct, counts = np.unique(firsts, return_counts=True)
    copies = np.flatnonzero(firsts != np.arange(space.n_rows))
    merge = ward_centroid.merge_all if linkage in _BY_CENTRES else complete_average.merge_all
    edges = merge(space.take(distinct), counts, linkage, progress)
    first, second = distinct[edges[:, :2].T.astype(np.int64)]
    return (
        np.concatenate([firsts[copies], first]),
        np.concatenate([copies, second]),
        np.concatenate([np.zeros(len(copies)), edges[:, 2]]),
    )
