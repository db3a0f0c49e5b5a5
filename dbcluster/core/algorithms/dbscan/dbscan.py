"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996).

A row is core if `min_points` rows, itself included, lie within `eps` of it. Core rows within `eps`
of each other form clusters. Any other row joins its nearest core row if that is within `eps`, as
a border row, and is noise otherwise. No list of neighbours is kept, so memory is linear.
"""

import numpy as np

from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Problem
from dbcluster.core.algorithms.dbscan.choose_eps import (
    default_min_points,
    estimate_eps,
    without_chance_clumps,
)
from dbcluster.core.algorithms.dbscan.core_rows import Cores, find_cores
from dbcluster.core.algorithms.dbscan.cores_by_blocks import BLOCK
from dbcluster.core.algorithms.labellers import NearestRow
from dbcluster.core.data.arrays import NOISE, Ints, Labels
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.neighbours.kdtree import boxes_help, build_index, tree_bytes
from dbcluster.core.geometry.neighbours.nearest import kth_nearest
from dbcluster.core.geometry.neighbours.reduced_distance import require_measurable
from dbcluster.core.geometry.neighbours.union_find import MAX_COPIES
from dbcluster.core.geometry.resolution import with_rounding
from dbcluster.core.geometry.space import COSINE, GOWER, HAVERSINE, PRECOMPUTED, Space
from dbcluster.options import Options
from dbcluster.runtime.threads import thread_count


def begin(problem: Problem, _: Progress) -> Clusterer:
    return lambda _, progress: _fit(problem, progress)


def _fit(problem: Problem, progress: Progress) -> Clustering:
    space, options = problem.space, problem.options
    require_measurable(space)
    index = build_index(space)
    min_points = options.min_points or default_min_points(space) * space.total_weight / space.n_rows
    eps = options.eps
    if eps is None:
        eps = estimate_eps(space, index, min_points, options.seed, part(progress, 0, 0.5))
        if not options.min_points:
            eps, min_points = without_chance_clumps(space, index, eps, min_points)
        progress = part(progress, 0.5, 1)
    radius = with_rounding(space, eps)
    cores = find_cores(index, radius, min_points, space.weights, part(progress, 0, 0.8))
    core_rows = np.flatnonzero(cores.labels != NOISE)
    labels = _with_borders(space, cores, core_rows, radius, part(progress, 0.8, 1))
    progress(1.0)
    spelled = _with_unit(eps, space, options)
    origin = "" if options.eps else ", estimated from the distances to near neighbours"
    measures, chosen = [Measure("eps", eps, note=f"{spelled}{origin}.")], {"eps": eps}
    if space.is_weighted:  # the default is then no whole number, so it cannot pass for the option
        measures.append(Measure("min_weight", min_points, note="What a neighbourhood must hold."))
    else:
        chosen["min_points"] = round(min_points)
    return Clustering(
        labels,
        NearestRow(space.points[core_rows], labels[core_rows], core_rows, radius=radius),
        measures=tuple(measures),
        cautions=() if len(core_rows) else (_all_noise(space, spelled, min_points),),
        chosen=chosen,
    )


def _with_borders(
    space: Space, cores: Cores, core_rows: Ints, eps: float, progress: Progress
) -> Labels:
    """The labels once each other row has joined its nearest core row, if that is within `eps`."""
    if not len(cores.border_candidates):
        return cores.labels
    queries = space.points[cores.border_candidates]
    if cores.tree:
        nearest, distances = kth_nearest(cores.tree, queries, 1, progress)
    else:
        positions, distances = kth_nearest(space.take(core_rows), queries, 1, progress)
        nearest = core_rows[positions]
    labels = cores.labels.copy()
    labels[cores.border_candidates] = np.where(distances <= eps, labels[nearest], NOISE)
    return labels


def _with_unit(eps: float, space: Space, options: Options) -> str:
    if space.metric == HAVERSINE:
        return f"{eps:,.0f} metres ({eps / 1000:,.1f} km)" if eps >= 1000 else f"{eps:g} metres"
    by_metric = {
        COSINE: "in cosine distance, which runs from 0 to 2",
        GOWER: "in Gower distance, which runs from 0 to 1",
        PRECOMPUTED: "in the units of the given distances",
    }
    by_scale = {
        "standard": "standard deviations",
        "none": "in the features' own units",
        "minmax": "of a feature's range",
        "robust": "interquartile ranges",
        None: "in scaled units, which by default are standard deviations",
    }
    return f"{eps:g} {by_metric.get(space.metric, by_scale[options.scale])}"


def _all_noise(space: Space, eps: str, min_points: float) -> Caution:
    whole, needed = "the number of rows", f"{min_points:.0f} rows"
    if space.is_weighted:
        whole, needed = "the summed weight", f"a weight of {min_points:.10g}"
    remedy = (
        f"Lower min_points to at most {whole}, {space.total_weight:.10g}."
        if min_points > space.total_weight
        else "Raise eps, leave it out to have it estimated, or lower min_points."
    )
    return Caution(
        "all_noise",
        f"Every row is noise: none has {needed}, itself included, within eps = {eps}. {remedy}",
    )


def memory(problem: Problem, _: int) -> int:
    space = problem.space
    per_row = 48 + 10 * min(thread_count(), MAX_COPIES)
    copies = 2 * tree_bytes(space) if boxes_help(space) else space.points.nbytes
    per_thread = (4 << 20) + 32 * BLOCK * space.points.shape[1]
    return copies + space.points.nbytes + per_row * space.n_rows + per_thread * thread_count()
