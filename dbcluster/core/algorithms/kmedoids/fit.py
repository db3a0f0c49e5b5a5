"""A whole k-medoids fit: starts, descents and the choice among restarts."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Problem
from dbcluster.core.algorithms.kmedoids.arena import Arena, arena_bytes, arena_size, build_arena
from dbcluster.core.algorithms.kmedoids.descent import Fit, descend
from dbcluster.core.algorithms.kmedoids.starts import choose_starts
from dbcluster.core.algorithms.kmedoids.swaps import distance_rows
from dbcluster.core.algorithms.labellers import NearestRow
from dbcluster.core.algorithms.refusals import (
    require_distinct_rows,
)
from dbcluster.core.data.arrays import Ints
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.data.sampling import sample_rows
from dbcluster.core.geometry.neighbours.nearest import nearest_rows
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.threads import thread_count

_NO_ROWS = np.empty(0, dtype=np.int64)
# On a sample, a pass offers this many random rows besides those next to the medoids.
_POOL_ROWS, _POOL_ROWS_PER_MEDOID = 500, 20


def begin(problem: Problem, progress: Progress) -> Clusterer:
    shared = _draw_arena(problem, 1, _given_starts(problem), progress)

    def cluster(k: int, progress: Progress) -> Clustering:
        restarts = problem.options.restarts
        runs = (
            _run(problem, shared, k, run, part(progress, run / restarts, (run + 1) / restarts))
            for run in range(restarts)
        )
        return min(runs, key=lambda clustering: clustering.measures[0].value or 0.0)

    return cluster


def _given_starts(problem: Problem) -> Ints:
    return _NO_ROWS if problem.start_rows is None else problem.start_rows


def _draw_arena(problem: Problem, k: int, needed: Ints, progress: Progress) -> Arena:
    space, rng = problem.space, np.random.default_rng(problem.options.seed)
    rows = sample_rows(space.n_rows, arena_size(space, k), rng)
    return build_arena(space, np.union1d(rows, needed) if len(needed) else rows, progress)


def _run(problem: Problem, shared: Arena, k: int, run: int, progress: Progress) -> Clustering:
    rng = np.random.default_rng([problem.options.seed, run])
    arena, starts = _start(
        problem, shared, k, _given_starts(problem) if run == 0 else _NO_ROWS, rng
    )
    pool = rng.permutation(len(arena.rows))
    if len(arena.rows) < problem.space.n_rows:
        pool = pool[: _POOL_ROWS + _POOL_ROWS_PER_MEDOID * k]
    fit = descend(arena, starts, pool, problem.options, progress)
    clustering = _label(problem, arena, fit)
    progress(1.0)
    return clustering


def _start(
    problem: Problem, shared: Arena, k: int, given: Ints, rng: np.random.Generator
) -> tuple[Arena, Ints]:
    """The shared arena where it will do, else a sample that is large and varied enough for k."""
    space, uniform = problem.space, problem.options.init == "random"
    starts = _NO_ROWS
    if arena_size(space, k) <= len(shared.rows):
        places = np.searchsorted(shared.rows, given)
        starts = choose_starts(shared.space, shared.columns, k, places, uniform, rng)
        if len(starts) == k:
            return shared, starts
    if len(shared.rows) < space.n_rows:
        starts = choose_starts(space, space.points.T.copy(), k, given, uniform, rng)
    require_distinct_rows(len(starts), k)
    arena = _draw_arena(problem, k, starts, silent)
    return arena, np.searchsorted(arena.rows, starts)


def _label(problem: Problem, arena: Arena, fit: Fit) -> Clustering:
    space, medoids = problem.space, arena.rows[fit.medoids]
    if problem.start_rows is not None:
        medoids = _in_order_of(problem.start_rows, medoids, space)
    centres = space.take(medoids)
    labels, gaps = nearest_rows(centres, space.points)
    return Clustering(
        labels.astype(np.int32),
        NearestRow(centres.points, np.arange(len(medoids), dtype=np.int32)),
        centres=centres.points,
        medoids=medoids,
        converged=fit.converged,
        iterations=fit.iterations,
        measures=(Measure("medoid_cost", float(gaps.sum())),),
        cautions=_cautions(len(arena.rows), space.n_rows),
    )


def _in_order_of(starts: Ints, medoids: Ints, space: Space) -> Ints:
    """Pairs medoids with starts at the least total distance, as swaps can cross clusters."""
    gaps = np.empty((len(starts), len(medoids)))
    distance_rows(space, space.points[medoids].T.copy(), starts, gaps)
    return medoids[linear_sum_assignment(gaps)[1]]


def _cautions(n_fitted: int, n_rows: int) -> tuple[Caution, ...]:
    if n_fitted == n_rows:
        return ()
    message = (
        f"The medoids were fitted on a sample of {n_fitted:,} of the {n_rows:,} rows, and every "
        "row was labelled with its nearest. A very small group may be missed: try another seed, "
        "or cluster fewer rows."
    )
    return (Caution("sampled_fit", message),)


def memory(problem: Problem, k: int) -> int:
    space, n_given = problem.space, len(_given_starts(problem))
    sizes = {arena_size(space, 1) + n_given, arena_size(space, k) + n_given}
    arenas = sum(arena_bytes(space, size) for size in sizes)
    search = 8 * max(sizes) * (24 + 9 * thread_count())
    return arenas + search + space.points.nbytes + 48 * space.n_rows + 8 * n_given**2
