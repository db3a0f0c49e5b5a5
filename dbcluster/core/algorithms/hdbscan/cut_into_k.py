"""Cuts the spanning tree into k sizeable parts, which between them hold every row.

Cutting the longest edges, as single linkage does, only cuts off outliers. So an edge is ranked by
its squared length times its "runt size" (Stuetzle, 2003): the rows of the smaller of the two
clusters that it joins. That is much like the cost of a merge under Ward's linkage.
"""

import numpy as np

from dbcluster.core.algorithms.clustering import Tree
from dbcluster.core.algorithms.trees import Edges
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.geometry.duplicates import first_copies
from dbcluster.core.geometry.neighbours.union_find import number_sets, unite
from dbcluster.errors import UnreachableKError
from dbcluster.runtime.jit import kernel

LEAST_SHARE = 0.05  # of the mean cluster's rows, that a part has by default


def cut_into_k(points: Floats, edges: Edges, tree: Tree, k: int, min_size: int | None) -> Labels:
    first_rows, second_rows, lengths = edges
    n_rows = len(points)
    sizes = np.concatenate([np.ones(n_rows, np.int64), tree.sizes])
    runts = np.minimum(sizes[tree.left], sizes[tree.right]) * (lengths > 0)
    if min_size is None:  # the default gives way where the tree has too few such parts
        within_reach = np.sort(runts)[1 - k] if 1 < k <= n_rows else 1
        min_size = max(1, min(round(LEAST_SHARE * n_rows / k), within_reach))
    eligible = np.flatnonzero(runts >= min_size)
    ranked = eligible[np.argsort(-np.sqrt(runts[eligible]) * lengths[eligible], kind="stable")]
    kept = np.delete(np.arange(n_rows - 1), ranked[: k - 1])
    labels = _keep_copies_together(points, _components(first_rows, second_rows, kept))
    n_parts = int(np.count_nonzero(np.bincount(labels)))
    if n_parts < k:
        raise UnreachableKError(
            f"k is {k}, but the rows fall into only {n_parts} dense part{'s' * (n_parts != 1)} of "
            f"{min_size} or more rows. Lower k, min_cluster_size or min_points."
        )
    return labels


@kernel
def _components(first_rows: Ints, second_rows: Ints, kept: Ints) -> Labels:
    parents = np.arange(len(first_rows) + 1)
    for edge in kept:
        unite(parents, first_rows[edge], second_rows[edge])
    number_sets(parents)
    return parents.astype(np.int32)


def _keep_copies_together(points: Floats, labels: Labels) -> Labels:
    """Equal rows are a core distance apart, so the tree may hang them on either side of a cut."""
    weights = np.random.default_rng(0).random(points.shape[1])
    keys = np.einsum("ij,j->i", np.nan_to_num(points), weights)  # a quick hash of each row
    order = np.argsort(keys)
    is_parted = (np.diff(keys[order]) == 0) & (np.diff(labels[order]) != 0)
    rows = np.flatnonzero(np.isin(keys, keys[order[1:][is_parted]]))
    labels[rows] = labels[rows[first_copies(points[rows])]]
    return labels
