"""k-medoids, by FasterPAM (Schubert and Rousseeuw, 2021, "Fast and eager k-medoids clustering").

It picks k of the rows, the medoids, so that the rows' summed distance to their nearest medoid is
low. It needs no means, so any distance will do. From a start, it swaps a medoid for another row
for as long as that helps (fasterpam.py). That ends in a local optimum, so a small input gets
several starts, among them the result of the original PAM (Kaufman and Rousseeuw, 1990).

Trying every row as a medoid takes time quadratic in the rows. So on a larger input a pass tries
only some, and the largest are fitted on a sample (working_set.py) before every row is labelled.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Problem
from dbcluster.core.algorithms.kmedoids.fasterpam import Solution, run_fasterpam, run_pam_swaps
from dbcluster.core.algorithms.kmedoids.initial_medoids import build_medoids, draw_medoids
from dbcluster.core.algorithms.kmedoids.working_set import (
    WorkingSet,
    distance_cost,
    distance_rows,
    draw_working_set,
    working_set_bytes,
    working_set_size,
)
from dbcluster.core.algorithms.labellers import NearestRow
from dbcluster.core.algorithms.refusals import require_distinct_rows
from dbcluster.core.data.arrays import Ints
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.data.weights import or_ones
from dbcluster.core.geometry.neighbours.nearest import nearest_rows
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.threads import thread_count

_NO_ROWS = np.empty(0, dtype=np.int64)
# A pass tries as many rows as this work allows, besides those next to the medoids.
_PASS_WORK = 2e8  # candidates x rows x the work for one distance
_LEAST_CANDIDATES, _CANDIDATES_PER_MEDOID = 500, 20
_PAM_ROWS = 2_000  # PAM makes about 2k passes, so it runs only on this many rows or fewer
_PAM_WORK = 2e8  # and only while k x rows^2 is at most this
_MORE_STARTS = 4


def begin(problem: Problem, progress: Progress) -> Clusterer:
    shared = _draw_working_set(problem, 1, _given_starts(problem), progress)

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


def _draw_working_set(problem: Problem, k: int, needed: Ints, progress: Progress) -> WorkingSet:
    rng = np.random.default_rng(problem.options.seed)
    return draw_working_set(problem.space, k, needed, rng, progress)


def _run(problem: Problem, shared: WorkingSet, k: int, run: int, progress: Progress) -> Clustering:
    options, rng = problem.options, np.random.default_rng([problem.options.seed, run])
    given = _given_starts(problem) if run == 0 else _NO_ROWS
    working_set, first = _start(problem, shared, k, given, rng)
    starts = [first]
    if run == 0 and _is_small(problem, k):
        starts += _more_starts(working_set, k, rng)
    n_candidates = _n_candidates(problem, working_set, k)
    best = None
    for index, medoids in enumerate(starts):
        share = part(progress, index / len(starts), (index + 1) / len(starts))
        solution = run_fasterpam(working_set, medoids, n_candidates, options, rng, share)
        if best is None or solution.cost < best.cost * (1 - 1e-12):
            best = solution
    assert best
    clustering = _label(problem, working_set, best)
    progress(1.0)
    return clustering


def _is_small(problem: Problem, k: int) -> bool:
    """Whether the default start may spend the time that PAM takes."""
    n_rows = problem.space.n_rows
    is_default = problem.options.init == "auto" and problem.start_rows is None
    return is_default and k > 1 and n_rows <= _PAM_ROWS and k * n_rows**2 <= _PAM_WORK


def _more_starts(working_set: WorkingSet, k: int, rng: np.random.Generator) -> list[Ints]:
    """PAM's result, so that the fit can end no higher, and more drawn starts."""
    space, columns = working_set.space, working_set.columns
    starts = [run_pam_swaps(working_set, build_medoids(working_set, k))]
    n_drawn = min(_MORE_STARTS, _PAM_ROWS // space.n_rows)
    starts += [draw_medoids(space, columns, k, _NO_ROWS, False, rng) for _ in range(n_drawn)]
    # With missing values, the number of rows that are all apart depends on their order.
    return [medoids for medoids in starts if len(medoids) == k]


def _n_candidates(problem: Problem, working_set: WorkingSet, k: int) -> int:
    n_rows = len(working_set.rows)
    if problem.options.tol == 0 and n_rows == problem.space.n_rows:
        return n_rows
    affordable = int(_PASS_WORK / (n_rows * distance_cost(working_set.space)))
    return max(affordable, _LEAST_CANDIDATES + _CANDIDATES_PER_MEDOID * k)


def _start(
    problem: Problem, shared: WorkingSet, k: int, given: Ints, rng: np.random.Generator
) -> tuple[WorkingSet, Ints]:
    """The shared rows where they will do, else a sample that is large and varied enough for k."""
    space, uniform = problem.space, problem.options.init == "random"
    starts = _NO_ROWS
    if working_set_size(space, k) <= len(shared.rows):
        positions = np.searchsorted(shared.rows, given)
        starts = draw_medoids(shared.space, shared.columns, k, positions, uniform, rng)
        if len(starts) == k:
            return shared, starts
    if len(shared.rows) < space.n_rows:
        starts = draw_medoids(space, space.points.T.copy(), k, given, uniform, rng)
    require_distinct_rows(len(starts), k)
    working_set = _draw_working_set(problem, k, starts, silent)
    return working_set, np.searchsorted(working_set.rows, starts)


def _label(problem: Problem, working_set: WorkingSet, fit: Solution) -> Clustering:
    space, medoids = problem.space, working_set.rows[fit.medoids]
    if problem.start_rows is not None:
        medoids = _in_order_of(problem.start_rows, medoids, space)
    centres = space.take(medoids)
    labels, distances = nearest_rows(centres, space.points)
    cost = float((distances * or_ones(space.weights, space.n_rows)).sum())
    mean_weight = space.total_weight / space.n_rows  # the working set's weights average 1
    return Clustering(
        labels.astype(np.int32),
        NearestRow(centres.points, np.arange(len(medoids), dtype=np.int32)),
        centres=centres.points,
        medoids=medoids,
        converged=fit.converged,
        iterations=tuple(replace(each, wcv=each.wcv * mean_weight) for each in fit.iterations),
        measures=(Measure("medoid_cost", cost),),
        cautions=_cautions(len(working_set.rows), space.n_rows),
    )


def _in_order_of(starts: Ints, medoids: Ints, space: Space) -> Ints:
    """Pairs medoids with starts at the least total distance, as swaps can cross clusters."""
    distances = np.empty((len(starts), len(medoids)))
    distance_rows(space, space.points[medoids].T.copy(), starts, distances)
    return medoids[linear_sum_assignment(distances)[1]]


def _cautions(n_fitted: int, n_rows: int) -> tuple[Caution, ...]:
    if n_fitted == n_rows:
        return ()
    message = (
        f"The medoids were fitted on a weighted sample of {n_fitted:,} of the {n_rows:,} rows, and "
        "every row was labelled with its nearest."
    )
    return (Caution("sampled_fit", message),)


def memory(problem: Problem, k: int) -> int:
    space, n_given = problem.space, len(_given_starts(problem))
    sizes = {working_set_size(space, 1) + n_given, working_set_size(space, k) + n_given}
    working_sets = sum(working_set_bytes(space, size) for size in sizes)
    search = 8 * max(sizes) * (28 + 9 * thread_count())
    pam = 8 * space.n_rows**2 if _is_small(problem, 2) else 0
    return working_sets + search + pam + space.points.nbytes + 48 * space.n_rows + 8 * n_given**2
