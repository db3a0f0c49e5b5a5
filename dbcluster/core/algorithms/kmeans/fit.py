"""k-means, by Lloyd's algorithm (Lloyd, 1982, "Least squares quantization in PCM").

It places k centres so that the rows' summed squared distance to their nearest centre is low. Each
iteration labels every row with its nearest centre, and moves each centre to the mean of its rows.
That ends in a local optimum, so much of the work goes into the start (initial_centres.py), and
`restarts` keeps the best of several runs. A step itself is in lloyd.py.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from dbcluster.core.algorithms.clustering import (
    Clusterer,
    Clustering,
    Iteration,
    Problem,
    ratio_stalled,
)
from dbcluster.core.algorithms.kmeans.effort import is_costly
from dbcluster.core.algorithms.kmeans.initial_centres import sample_size, starting_partition
from dbcluster.core.algorithms.kmeans.lloyd import Partition
from dbcluster.core.algorithms.kmeans.nearest_centre import NearestCentre, chunk_rows
from dbcluster.core.algorithms.kmeans.weighted_rows import in_whole_weights
from dbcluster.core.algorithms.refusals import require_distinct_rows
from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.findings import Caution
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.data.sampling import generator
from dbcluster.core.geometry.space import squared_distance
from dbcluster.options import Options
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.rowwise import CHUNKS_PER_THREAD, gathered
from dbcluster.runtime.threads import map_ranges, thread_count

_GAIN_PER_TOL = 5  # where passes are costly, the least share of the WSS that one must gain


def begin(problem: Problem, progress: Progress) -> Clusterer:
    return partial(_fit, problem)


def _fit(problem: Problem, k: int, progress: Progress) -> Clustering:
    options, given = problem.options, problem.start_rows
    rows, unit = in_whole_weights(problem.space)
    distinct = rows.distinct(range(len(rows.points)), k)
    require_distinct_rows(len(distinct), k)
    init = options.init if isinstance(options.init, str) and given is None else "auto"
    rng = generator(options.seed)

    def run(restart: int) -> tuple[float, Clustering]:
        share = part(progress, restart / options.restarts, (restart + 1) / options.restarts)
        if given is not None and restart == 0:
            return _lloyd(Partition(rows, rows.points[given]), options, share)
        start = starting_partition(rows, init, distinct, rng, part(share, 0, 0.5))
        is_frugal = init == "auto" and is_costly(rows.points, k)
        least_gain = _GAIN_PER_TOL * options.tol if is_frugal else -math.inf
        return _lloyd(start, options, part(share, 0.5, 1), least_gain)

    least, best = run(0)
    for wss, clustering in map(run, range(1, options.restarts)):
        if wss < least * (1 - 1e-9):  # rounding alone must not displace a given order
            least, best = wss, clustering
    progress(1)
    history = tuple(replace(each, wcv=each.wcv * unit) for each in best.iterations)
    return replace(best, iterations=history)


def _lloyd(
    partition: Partition, options: Options, progress: Progress, least_gain: float = -math.inf
) -> tuple[float, Clustering]:
    """One run on all rows, with its WSS. A step that gains under `least_gain` of it is the last."""
    small_shift = options.tol * partition.mean_variance()
    history: list[Iteration] = []
    converged = False
    while not converged and len(history) < options.max_iter:
        moved = partition.moved if history else len(partition.labels)
        history.append(Iteration(partition.wcv, summed_distances(partition.centres), moved))
        converged = not moved or (options.stop == "ratio" and ratio_stalled(history))
        if not converged:
            partition.step()
            is_slight = history[-1].wcv - partition.wcv < least_gain * partition.wcv
            converged = bool(partition.shift <= small_shift or is_slight)
        progress(max(len(history) / options.max_iter, len(history) / (len(history) + 10)))
    partition.fill_empty_clusters()
    return partition.wcv, Clustering(
        gathered(partition.labels),
        NearestCentre(partition.centres, np.arange(len(partition.centres), dtype=np.int32)),
        centres=partition.centres,
        converged=converged,
        iterations=tuple(history),
        cautions=() if converged else (not_converged(options.max_iter),),
    )


def not_converged(max_iter: int) -> Caution:
    return Caution(
        "not_converged",
        f"The centres were still moving when k-means reached max_iter ({max_iter}). "
        "Raise max_iter or tol.",
    )


def memory(problem: Problem, k: int) -> int:
    """What is kept for each row is left out, as it can be spilled."""
    n_rows, n_columns = problem.space.points.shape
    sampled = min(n_rows, 3 * sample_size(k, n_columns))
    per_chunk = 8 * k * (n_columns + 2)
    chunk_totals = per_chunk * min(
        CHUNKS_PER_THREAD * thread_count(), 1 + 2 * n_rows // chunk_rows(k, n_columns)
    )
    scratch = thread_count() * (2**21 + 2048 * (k + n_columns))
    sample = sampled * (16 * n_columns + 1024)
    return chunk_totals + scratch + sample + 96 * k * n_columns


def summed_distances(centres: Floats) -> float:
    """BCV: the distances between all pairs of centres, summed."""

    def add_up(start: int, stop: int) -> float:
        return _summed_distances(centres, start, stop)

    return sum(map_ranges(add_up, len(centres), 1 + 2**21 // centres.size))


@fast_kernel
def _summed_distances(centres: Floats, start: int, stop: int) -> float:
    total = 0.0
    for b in range(stop):  # outermost, so that the chunk's centres stay in cache
        for a in range(max(start, b + 1), stop):
            total += math.sqrt(squared_distance(centres, a, centres, b))
    return total
