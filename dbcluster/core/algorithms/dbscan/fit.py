"""From a problem to DBSCAN's labels."""

import numpy as np

from dbcluster.core.algorithms.dbscan.counting import count_neighbours
from dbcluster.core.algorithms.dbscan.defaults import default_min_points, estimate_eps
from dbcluster.core.algorithms.dbscan.linking import MAX_COPIES, link_rows
from dbcluster.core.arrays import Ints, Labels
from dbcluster.core.clustering import NOISE, Algorithm, Clusterer, Clustering, Problem
from dbcluster.core.findings import Caution
from dbcluster.core.neighbours.gaps import widest_gap
from dbcluster.core.neighbours.kdtree import KdTree, boxes_help, build_tree, prune_tree, tree_bytes
from dbcluster.core.neighbours.nearest import kth_nearest
from dbcluster.core.progress import Progress, part
from dbcluster.core.space import Space
from dbcluster.threads import thread_count


def _begin(problem: Problem, _: Progress) -> Clusterer:
    return lambda _, progress: _fit(problem, progress)


def _fit(problem: Problem, progress: Progress) -> Clustering:
    space, options = problem.space, problem.options
    tree = build_tree(space)
    min_points = options.min_points or default_min_points(space)
    eps = options.eps or estimate_eps(space, tree, min_points, options.seed)
    reach = widest_gap(space.metric, eps)
    counts = count_neighbours(tree, reach, min_points, part(progress, 0.1, 0.5))

    labels = np.full(space.n_rows, NOISE, np.int32)
    core_rows = np.empty(0, np.int64)
    is_core = counts >= min_points
    if is_core.any():
        cores = prune_tree(tree, is_core)
        sets = link_rows(cores, reach, part(progress, 0.5, 0.9))
        labels[cores.rows] = _numbered_by_first_row(sets, cores.rows)
        core_rows = np.flatnonzero(labels != NOISE)
        _label_borders(space, cores, core_rows, tree.rows[~is_core & (counts > 1)], eps, labels)
    progress(1.0)
    return Clustering(
        labels,
        core_rows=core_rows,
        cautions=() if len(core_rows) else (_all_noise(space.n_rows, eps, min_points),),
        chosen={"eps": eps, "min_points": min_points},
    )


def _numbered_by_first_row(sets: Ints, rows: Ints) -> Ints:
    first_rows = np.full(sets.max() + 1, rows.max())
    np.minimum.at(first_rows, sets, rows)
    return np.argsort(np.argsort(first_rows))[sets]


def _label_borders(
    space: Space, cores: KdTree, core_rows: Ints, rows: Ints, eps: float, labels: Labels
) -> None:
    """Give each of `rows` the label of its nearest core row, if that is within `eps`."""
    if boxes_help(space):
        nearest, distances = kth_nearest(cores, space.points[rows], 1)
    else:
        positions, distances = kth_nearest(space.take(core_rows), space.points[rows], 1)
        nearest = core_rows[positions]
    labels[rows] = np.where(distances <= eps, labels[nearest], NOISE)


def _all_noise(n_rows: int, eps: float, min_points: int) -> Caution:
    remedy = (
        f"Lower min_points to at most the number of rows, {n_rows}."
        if min_points > n_rows
        else "Raise eps, leave it out to have it estimated, or lower min_points."
    )
    return Caution(
        "all_noise",
        f"Every row is noise: none has {min_points} rows, itself included, "
        f"within eps = {eps:g}. {remedy}",
    )


def _memory(problem: Problem, _: int) -> int:
    space = problem.space
    per_row = 64 + 10 * min(thread_count(), MAX_COPIES)
    return 2 * tree_bytes(space) + space.points.nbytes + per_row * space.n_rows


DBSCAN = Algorithm(_begin, _memory, takes_k=False)
