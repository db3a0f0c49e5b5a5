"""The minimum spanning tree of the rows, which single linkage and HDBSCAN are made from."""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.neighbours.boruvka import boruvka
from dbcluster.core.geometry.neighbours.core_distances import core_rdists, core_rdists_in_tree
from dbcluster.core.geometry.neighbours.filtered_kruskal import (
    filtered_kruskal,
    filtered_kruskal_bytes,
)
from dbcluster.core.geometry.neighbours.float32_bounds import float32_helps
from dbcluster.core.geometry.neighbours.kdtree import boxes_help, build_tree, tree_bytes
from dbcluster.core.geometry.neighbours.prim import prim
from dbcluster.core.geometry.neighbours.reduced_distance import require_measurable, to_distances
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.threads import thread_count


def spanning_tree(
    space: Space, progress: Progress, min_points: int = 1
) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its length, from the shortest edge to the longest.

    Lengths are mutual reachability distances: the largest of the rows' distance and their core
    distances, which reach to the `min_points`th nearest row. At 1 they are the plain distances.
    """
    require_measurable(space)
    searching = part(progress, 0, 0.5)
    if min_points > 1:
        progress = part(progress, 0.5, 1)
    if _tree_pays(space):
        tree = build_tree(space)
        cores = core_rdists_in_tree(tree, min_points, searching)
        first_rows, second_rows, rdists = boruvka(tree, cores, progress)
    elif float32_helps(space):
        cores = core_rdists(space, min_points, searching)
        first_rows, second_rows, rdists = filtered_kruskal(space.points, cores, progress)
    else:
        cores = core_rdists(space, min_points, searching)
        first_rows, second_rows, rdists = prim(space, cores, progress)
    lengths = to_distances(space.metric, rdists)
    order = np.argsort(lengths, kind="stable")
    return first_rows[order], second_rows[order], lengths[order]


def spanning_tree_bytes(space: Space) -> int:
    if _tree_pays(space):
        return tree_bytes(space) + (96 + 8 * thread_count()) * space.n_rows
    if float32_helps(space):
        return filtered_kruskal_bytes(space.points)
    return space.points.nbytes + 40 * space.n_rows


def _tree_pays(space: Space) -> bool:
    """A k-d tree prunes less with each column. This is the break-even on Gaussian blobs."""
    n_rows, n_columns = space.points.shape
    return (
        boxes_help(space) and n_rows > 1000 + (400 if float32_helps(space) else 120) * n_columns**2
    )
