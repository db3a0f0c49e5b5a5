"""The condensed tree, and the choice of its most stable clusters by excess of mass.

Going down the dendrogram, a split counts only if at least two of its parts have `min_size` rows.
The rows of smaller parts just fall out of their cluster. Merges at one height are undone together,
as Campello et al. prescribe, so the order of the rows never matters. Density is 1 / height.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.clustering import Tree
from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.runtime.jit import kernel


class CondensedTree(NamedTuple):
    """Cluster 0 holds all rows, and a cluster comes after its parent."""

    parents: Ints
    births: Floats  # the height at which the parent split
    sizes: Ints
    row_clusters: Ints  # the last cluster that held each row
    row_heights: Floats  # at which each row fell out of that


class Selection(NamedTuple):
    """The chosen clusters. All but `peaks` and `births` are by row."""

    labels: Labels
    strengths: Floats  # the row's density as a share of its cluster's highest; 0 for noise
    births: Floats
    peaks: Floats  # the least height at which the cluster is still whole


def condense(tree: Tree, min_size: int) -> CondensedTree:
    return _condense(tree.left, tree.right, tree.heights, tree.sizes, min_size)


@np.errstate(divide="ignore", invalid="ignore")  # where all rows are equal, heights are 0
def select_by_excess_of_mass(tree: CondensedTree) -> Selection:
    """The disjoint clusters with the largest total stability. The root is never chosen."""
    parents, births, sizes, row_clusters, row_heights = tree
    n_clusters = len(parents)
    # Stability sums, over a cluster's rows, the rise in density that each stays for.
    stabilities = np.bincount(row_clusters, 1 / row_heights, n_clusters) - sizes / births
    stabilities += np.bincount(parents[1:], (sizes / births)[1:], n_clusters)
    chosen_above = _choose(parents, stabilities)
    chosen = np.flatnonzero(chosen_above == np.arange(n_clusters))
    numbers = np.full(n_clusters + 1, NOISE, np.int32)  # the extra entry maps NOISE to itself
    numbers[chosen] = np.arange(len(chosen))
    labels = numbers[chosen_above][row_clusters]

    ends = np.full(n_clusters, np.inf)
    np.minimum.at(ends, row_clusters, row_heights)
    np.minimum.at(ends, parents[1:], births[1:])
    strengths = np.minimum(np.append(ends[chosen], 0.0)[labels] / row_heights, 1.0)
    return Selection(labels, strengths, births[chosen], ends[chosen])


@kernel
def _condense(
    left: Ints, right: Ints, heights: Floats, sizes: Ints, min_size: int
) -> CondensedTree:
    n_rows = len(heights) + 1
    n_large = _count_large_parts(left, right, heights, sizes, min_size)
    clusters = np.zeros(2 * n_rows - 1, np.int64)
    exits = np.zeros(2 * n_rows - 1)  # the height at which a node fell out; 0 while it has not
    parents, births, cluster_sizes = [0], [np.inf], [n_rows]
    for merge in range(n_rows - 2, -1, -1):
        node, height = n_rows + merge, heights[merge]
        for child in (left[merge], right[merge]):
            clusters[child], exits[child] = clusters[node], exits[node]
            if exits[node]:
                continue
            below = child - n_rows
            if below >= 0 and heights[below] == height:
                n_large[below] = n_large[merge]  # both are steps of one split
            elif below < 0 or sizes[below] < min_size:
                exits[child] = height
            elif n_large[merge] > 1:
                clusters[child] = len(parents)
                parents.append(clusters[node])
                births.append(height)
                cluster_sizes.append(sizes[below])
    return CondensedTree(
        np.array(parents),
        np.array(births),
        np.array(cluster_sizes),
        clusters[:n_rows].copy(),
        exits[:n_rows].copy(),
    )


@kernel
def _count_large_parts(
    left: Ints, right: Ints, heights: Floats, sizes: Ints, min_size: int
) -> Ints:
    """By merge, the parts of `min_size` rows that it and those below it at its height join."""
    counts = np.zeros(len(heights), np.int64)
    for merge in range(len(heights)):
        for child in (left[merge], right[merge]):
            below = child - len(heights) - 1
            if below >= 0:
                is_tied = heights[below] == heights[merge]
                counts[merge] += counts[below] if is_tied else int(sizes[below] >= min_size)
    return counts


@kernel
def _choose(parents: Ints, stabilities: Floats) -> Ints:
    """For each cluster, the chosen one that it lies in, or NOISE."""
    best_below = np.zeros(len(parents))
    for cluster in range(len(parents) - 1, 0, -1):
        best_below[parents[cluster]] += max(stabilities[cluster], best_below[cluster])
    chosen = np.full(len(parents), NOISE)
    for cluster in range(1, len(parents)):
        chosen[cluster] = chosen[parents[cluster]]
        if chosen[cluster] == NOISE and stabilities[cluster] >= best_below[cluster]:
            chosen[cluster] = cluster
    return chosen
