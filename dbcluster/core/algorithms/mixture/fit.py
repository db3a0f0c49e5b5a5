"""Gaussian mixtures, by the EM algorithm (Dempster, Laird and Rubin, 1977).

The rows are taken to come from k bell-shaped components, each with its own weight, mean and
covariance. EM alternates between each row's probability of belonging to each component
(e_step.py), and the components that best explain the rows so weighted (em.py). A row's cluster is
its likeliest.

EM ends in a local optimum. So short runs come first, on a sample where the input is large: one from
k-means for each form of covariance, then more from other starts for the best form. The run with
the lowest Bayesian information criterion (BIC) goes on to the end, on all rows.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dbcluster.algorithms import KMEANS
from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Problem
from dbcluster.core.algorithms.kmeans.initial_centres import kmeans_plus_plus_rows
from dbcluster.core.algorithms.kmeans.weighted_rows import WeightedRows
from dbcluster.core.algorithms.mixture.em import (
    FORMS,
    Estimate,
    Form,
    deviation_floors,
    from_centres,
    run_em,
)
from dbcluster.core.algorithms.mixture.gaussians import (
    BLOCK_ROWS,
    Gaussians,
    LikeliestComponent,
    chunk_size,
    classify,
)
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.counting import cluster_sizes, cluster_weights
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.data.sampling import sample_rows
from dbcluster.core.data.weights import count_copies, with_mean_of_one
from dbcluster.options import Options
from dbcluster.runtime.rowwise import CHUNKS_PER_THREAD, map_rows
from dbcluster.runtime.threads import map_items, thread_count

_FLOOR_ROWS = 4_096
_SAMPLE_ROWS = 8_192
_SHORT_TOL, _SHORT_ITERATIONS = 1e-3, 50
_MORE_STARTS = 4
_CHEAP_WORK = 2**23  # rows x components x values of a covariance, over all further starts
# A matrix costs time by the square of the columns, so "auto" tries none on wider rows.
_MOST_MATRIX_COLUMNS = 64


def begin(problem: Problem, progress: Progress) -> Clusterer:
    space, rng = problem.space, np.random.default_rng(problem.options.seed)
    # The same floors for every k, so that their BICs can be compared.
    floors = deviation_floors(space.points[sample_rows(space.n_rows, _FLOOR_ROWS, rng)])
    return partial(_fit, problem, floors)


def _fit(problem: Problem, floors: Floats, k: int, progress: Progress) -> Clustering:
    space, options = problem.space, problem.options
    rng = np.random.default_rng([options.seed, k])
    kmeans = KMEANS.begin(_for_kmeans(problem), silent)(k, part(progress, 0, 0.2))
    assert kmeans.centres is not None
    # EM counts the rows behind each covariance, which must not depend on the weights' unit.
    whole = WeightedRows(space.points, False, with_mean_of_one(space.weights))
    sample = _stratified_sample(whole, kmeans.labels, k, rng)
    best = _best_short_run(problem, sample, kmeans.centres, floors, rng)
    progress(0.4)

    stages = [sample]
    if len(sample.points) < space.n_rows:
        stages.append(whole)
    for stage, rows in enumerate(stages):
        share = part(part(progress, 0.4, 0.95), stage / len(stages), (stage + 1) / len(stages))
        limits, is_last = (options.tol, options.max_iter), rows is stages[-1]
        best = run_em(rows, best.gaussians, best.form, floors, *limits, share, polish=is_last)
    clustering = _label(problem, best)
    progress(1.0)
    return clustering


def _for_kmeans(problem: Problem) -> Problem:
    return Problem(problem.space, Options(seed=problem.options.seed, max_iter=10))


def _sample_size(k: int, n_columns: int) -> int:
    return max(_SAMPLE_ROWS, 10 * k * min(n_columns, _MOST_MATRIX_COLUMNS))


def _stratified_sample(
    whole: WeightedRows, labels: Labels, k: int, rng: np.random.Generator
) -> WeightedRows:
    """Rows from each k-means cluster, and from a small one more than its share, with weights."""
    n_rows, size = len(labels), _sample_size(k, whole.points.shape[1])
    if n_rows <= 2 * size:
        return whole.take(np.arange(n_rows))
    # By cluster, the weight that a drawn row stands for. A heavier row is always drawn.
    steps = np.minimum(cluster_weights(labels, whole.weights, k) / (size / k), n_rows / size)
    seed = int(rng.integers(2**63))

    def draw(rows: range, own: Labels, weights: Floats) -> Ints:
        draws = np.random.default_rng([seed, rows.start]).random(len(own))
        return rows.start + np.flatnonzero(draws * steps[own] < (weights if len(weights) else 1))

    drawn = np.concatenate(map_rows(draw, range(n_rows), labels, whole.weights))
    sample = whole.take(drawn)
    return sample._replace(weights=np.maximum(steps[labels[drawn]], sample.every_weight()))


def _forms(problem: Problem, k: int) -> list[Form]:
    """The form asked for, or all that these rows can support."""
    n_rows, n_columns = problem.space.points.shape
    if problem.options.covariance != "auto":
        return [form for form in FORMS if form.name == problem.options.covariance]

    def is_supported(form: Form) -> bool:
        needed = form.rows_needed(n_columns)
        has_rows = n_rows >= (needed + k if form.is_shared else needed * k)
        return has_rows and (form.is_diagonal or 1 < n_columns <= _MOST_MATRIX_COLUMNS)

    return [form for form in FORMS if form.is_round or is_supported(form)]


def _best_short_run(
    problem: Problem,
    sample: WeightedRows,
    centres: Floats,
    floors: Floats,
    rng: np.random.Generator,
) -> Estimate:
    (k, n_columns), n_rows = centres.shape, len(sample.points)
    evidence = min(n_rows, problem.space.effective_rows)

    def run(form: Form, start: Gaussians) -> Estimate:
        return run_em(sample, start, form, floors, _SHORT_TOL, _SHORT_ITERATIONS, silent)

    def from_kmeans(form: Form) -> Estimate:
        return run(form, from_centres(sample, centres, form, floors))

    def rank(estimate: Estimate) -> tuple[int, float]:
        bic = _bic(estimate.mean_log_likelihood * evidence, evidence, estimate.form, k, n_columns)
        return estimate.n_empty, bic

    best = min(map_items(from_kmeans, _forms(problem, k)), key=rank)
    form = best.form

    work = n_rows * k * n_columns * (1 if form.is_diagonal else n_columns)
    n_more = min(_MORE_STARTS, _CHEAP_WORK // work) + problem.options.restarts - 1
    if k == 1 or n_more == 0:
        return best
    draw_start = _start_drawer(sample, k, form, floors)
    seeds = rng.integers(2**63, size=n_more).tolist()
    others = map_items(lambda seed: run(form, draw_start(np.random.default_rng(seed))), seeds)
    return min([best, *others], key=rank)


def _start_drawer(
    sample: WeightedRows, k: int, form: Form, floors: Floats
) -> Callable[[np.random.Generator], Gaussians]:
    """From k-means++ on whitened rows, which can part long, parallel clusters that k-means cuts."""
    whitening = from_centres(sample, sample.points[:1], form, floors).whitening
    offsets = sample.points - sample.points[0]
    whitened = offsets * whitening[0] if form.is_diagonal else offsets @ whitening[0].T

    def draw(rng: np.random.Generator) -> Gaussians:
        chosen = kmeans_plus_plus_rows(sample._replace(points=whitened), k, rng, silent)
        return from_centres(sample, sample.points[chosen], form, floors, whitening)

    return draw


def _bic(log_likelihood: float, n_rows: float, form: Form, k: int, n_columns: int) -> float:
    return form.n_parameters(k, n_columns) * math.log(n_rows) - 2 * log_likelihood


def _label(problem: Problem, estimate: Estimate) -> Clustering:
    space, gaussians = problem.space, estimate.gaussians
    while True:
        labeller = LikeliestComponent.of(gaussians)
        labels, probabilities, log_likelihood = classify(
            space.points, gaussians, labeller.labels, space.weights
        )
        used = np.isin(labeller.labels, np.flatnonzero(cluster_sizes(labels)))
        if used.all():
            break
        gaussians = gaussians.take(used)

    def bic(n_rows: float) -> float:
        scaled = log_likelihood * (n_rows / space.total_weight)
        return _bic(scaled, n_rows, estimate.form, *gaussians.means.shape)

    bics = [Measure("bic", bic(count_copies(space.weights) or space.n_rows))]
    if space.is_weighted:
        note = "On the effective number of rows, as copies add no evidence. Choices go by this."
        bics.append(Measure("effective_bic", bic(space.effective_rows), note=note))
    return Clustering(
        labels,
        labeller,
        probabilities=probabilities,
        converged=estimate.converged,
        measures=(Measure("log_likelihood", log_likelihood), *bics),
        cautions=_cautions(problem.options, estimate, len(gaussians.means)),
        chosen={"covariance": estimate.form.name},
    )


def _cautions(options: Options, estimate: Estimate, n_found: int) -> tuple[Caution, ...]:
    cautions, k = [], len(estimate.gaussians.means)
    if not estimate.converged:
        message = (
            f"The likelihood was still rising when the mixture reached max_iter "
            f"({options.max_iter}). Raise max_iter or tol."
        )
        cautions.append(Caution("not_converged", message))
    if n_found < k:
        message = (
            f"k is {k}, but only {n_found} of the mixture's components are the likeliest for any "
            "row, so the others were dropped. Lower k, or use kmeans to get exactly k clusters."
        )
        cautions.append(Caution("fewer_clusters", message))
    return tuple(cautions)


def memory(problem: Problem, k: int) -> int:
    """What is kept for each row is left out, as it can be spilled."""
    n_rows, n_columns = problem.space.points.shape
    # "auto" may try a matrix for a smaller k where it would not for this one.
    is_diagonal = all(form.is_diagonal for form in _forms(problem, 1))
    components = 8 * k * (n_columns + 2) * (2 if is_diagonal else n_columns + 1)
    n_chunks = min(CHUNKS_PER_THREAD * thread_count(), 1 + 2 * n_rows // chunk_size(n_rows))
    copies = n_chunks + 16 * thread_count() + _MORE_STARTS + problem.options.restarts
    blocks = 8 * BLOCK_ROWS * (k + 5 * n_columns)
    sample = 8 * min(n_rows, 2 * _sample_size(k, n_columns)) * (3 * n_columns + 32)
    floors = 40 * min(n_rows, _FLOOR_ROWS) * n_columns
    own = components * copies + (blocks + sample) * thread_count() + floors
    return own + KMEANS.memory(_for_kmeans(problem), k)
