"""k-medoids, by FasterPAM (Schubert and Rousseeuw, 2021, "Fast and eager k-medoids clustering").

It picks k of the rows, the medoids, so that the rows' summed distance to their nearest medoid is
low. It needs no means, so any distance will do. From a start, it swaps a medoid for another row
for as long as that helps (fasterpam.py). A pass is quadratic in the rows, so a large input is
fitted on a sample (working_set.py), and every row is then labelled with its nearest medoid.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Problem
from dbcluster.core.algorithms.kmedoids.fasterpam import Solution, run_fasterpam
from dbcluster.core.algorithms.kmedoids.initial_medoids import draw_medoids
from dbcluster.core.algorithms.kmedoids.working_set import (
    WorkingSet,
    build_working_set,
    distance_rows,
    working_set_bytes,
    working_set_size,
)
from dbcluster.core.algorithms.labellers import NearestRow
from dbcluster.core.algorithms.refusals import require_distinct_rows
from dbcluster.core.data.arrays import Ints
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.data.sampling import sample_rows
from dbcluster.core.geometry.neighbours.nearest import nearest_rows
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.threads import thread_count

_NO_ROWS = np.empty(0, dtype=np.int64)
# On a sample, a pass tries this many random rows besides those next to the medoids.
_CANDIDATES, _CANDIDATES_PER_MEDOID = 500, 20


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
    space, rng = problem.space, np.random.default_rng(problem.options.seed)
    rows = sample_rows(space.n_rows, working_set_size(space, k), rng)
    return build_working_set(space, np.union1d(rows, needed) if len(needed) else rows, progress)


def _run(problem: Problem, shared: WorkingSet, k: int, run: int, progress: Progress) -> Clustering:
    rng = np.random.default_rng([problem.options.seed, run])
    working_set, starts = _start(
        problem, shared, k, _given_starts(problem) if run == 0 else _NO_ROWS, rng
    )
    candidates = rng.permutation(len(working_set.rows))
    if len(working_set.rows) < problem.space.n_rows:
        candidates = candidates[: _CANDIDATES + _CANDIDATES_PER_MEDOID * k]
    fit = run_fasterpam(working_set, starts, candidates, problem.options, progress)
    clustering = _label(problem, working_set, fit)
    progress(1.0)
    return clustering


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
    return Clustering(
        labels.astype(np.int32),
        NearestRow(centres.points, np.arange(len(medoids), dtype=np.int32)),
        centres=centres.points,
        medoids=medoids,
        converged=fit.converged,
        iterations=fit.iterations,
        measures=(Measure("medoid_cost", float(distances.sum())),),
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
        f"The medoids were fitted on a sample of {n_fitted:,} of the {n_rows:,} rows, and every "
        "row was labelled with its nearest. A very small group may be missed: try another seed, "
        "or cluster fewer rows."
    )
    return (Caution("sampled_fit", message),)


def memory(problem: Problem, k: int) -> int:
    space, n_given = problem.space, len(_given_starts(problem))
    sizes = {working_set_size(space, 1) + n_given, working_set_size(space, k) + n_given}
    working_sets = sum(working_set_bytes(space, size) for size in sizes)
    search = 8 * max(sizes) * (24 + 9 * thread_count())
    return working_sets + search + space.points.nbytes + 48 * space.n_rows + 8 * n_given**2
