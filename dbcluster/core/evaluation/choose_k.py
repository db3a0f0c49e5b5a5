"""Chooses the number of clusters, by the rule that the option k_by names."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from dbcluster.algorithms import Algorithm
from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Problem
from dbcluster.core.algorithms.kmeans.bounded.bounds import Bounds
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.evaluation.k_by_auto import AutoK
from dbcluster.core.evaluation.k_sweep import KS_PER_PASS, Sweep, best_k
from dbcluster.core.evaluation.silhouette_sample import EXACT_ROWS
from dbcluster.errors import UnfitRowsError
from dbcluster.options import MAX_K, Options

_AUTO_RANGE, _FULL_SWEEP_RANGE = (2, 100), (2, 10)
_MOST_IN_A_SAMPLE = 200  # clusters that a sample can tell apart


@dataclass(frozen=True)
class KScore:
    k: int
    metric: str
    value: float | None


@dataclass(frozen=True)
class Choice:
    k: int
    reason: str  # in plain words
    clustering: Clustering | None  # None where all rows are yet to be fitted with this k
    scores: tuple[KScore, ...]
    measures: tuple[Measure, ...]
    cautions: tuple[Caution, ...]


def choose_k(
    problem: Problem, algorithm: Algorithm, clusterer: Clusterer, progress: Progress
) -> Choice:
    """`clusterer` is the algorithm's, begun on the problem."""
    if problem.options.size:
        return _within_sizes(problem, algorithm, progress)
    return _among(range(1, MAX_K + 1), problem, algorithm, clusterer, progress)


def _within_sizes(problem: Problem, algorithm: Algorithm, progress: Progress) -> Choice:
    """Where the bounds leave a choice, it is made as if there were none, among the k they allow."""
    bounds, options = Bounds.of(problem), problem.options
    allowed, implied = bounds.possible_ks(), bounds.implied_k()
    if options.k_range and (options.k_range[0] > allowed[-1] or options.k_range[1] < allowed[0]):
        bounds.require(options.k_range[0])
    if implied and not options.k_range:
        return Choice(*implied, None, (), (), ())
    free = replace(problem, options=options.model_copy(update={"size": None}))
    choice = _among(allowed, free, algorithm, algorithm.begin(free, silent), progress)
    reason = (
        f'{choice.reason} Only the k that the option "size" allows were tried, without its bounds.'
    )
    return replace(choice, reason=reason, clustering=None)


def _among(
    allowed: range, problem: Problem, algorithm: Algorithm, clusterer: Clusterer, progress: Progress
) -> Choice:
    space, options = problem.space, problem.options
    lowest, highest = options.k_range or (
        _AUTO_RANGE if options.k_by == "auto" else _FULL_SWEEP_RANGE
    )
    ks = range(max(lowest, allowed[0]), min(highest, allowed[-1], space.n_rows - 1) + 1)
    if not ks:
        raise UnfitRowsError(
            f"Choosing k from {lowest} to {highest} needs at least {lowest + 1} rows, but there "
            f"are {space.n_rows}. Give k, lower k_range or add rows."
        )
    if options.k_by != "auto":
        return _by_one_rule(problem, clusterer, ks, options.k_by, highest, progress)
    plain_rule = "bic" if algorithm.has_likelihood else "silhouette"
    if ks[-1] > _MOST_IN_A_SAMPLE:
        return _by_one_rule(problem, clusterer, ks, plain_rule, highest, progress)

    auto = AutoK(problem, algorithm, clusterer, ks, progress)
    if not auto.sweep.scores:  # the few rows that differ may all lie outside the sample
        ks = ks[:KS_PER_PASS]
        return _by_one_rule(problem, clusterer, ks, plain_rule, highest, silent)
    k, reason = _by_bic(auto.sweep) if algorithm.has_likelihood else auto.choose()
    n_judged = auto.sweep.space.n_rows
    if n_judged < space.n_rows:
        reason += f" It was judged on a sample of {n_judged:,} rows."
    progress(1.0)
    # A useful cut is not meant to be the best of all, so its range is no limit.
    limit = highest if k in auto.natural_ks() else None
    if algorithm.has_likelihood:  # on a large continuum, BIC falls for as long as k is raised
        limit = max(auto.sweep.scores) if k > _FULL_SWEEP_RANGE[1] else highest
    return _choice(auto.sweep, space.total_weight, k, reason, auto.whole_fits.get(k), limit)


def _by_one_rule(
    problem: Problem, clusterer: Clusterer, ks: range, rule: str, limit: int, progress: Progress
) -> Choice:
    """Every k is fitted on all rows."""
    space = problem.space
    sweep = Sweep(space, clusterer, _for_full_sweep(problem), ks[-1])
    fits: dict[int, Clustering] = {}
    for start in range(0, len(ks), KS_PER_PASS):
        batch = ks[start : start + KS_PER_PASS]
        fits.clear()
        fits = sweep.fit(batch, part(progress, start / len(ks), (start + len(batch)) / len(ks)))
    if not sweep.scores:
        cause = sweep.refusal or "Add features that tell the rows apart."
        raise UnfitRowsError(f"No k from {ks[0]} to {ks[-1]} gave two clusters. {cause}")
    k, reason = _RULES[rule](sweep)
    progress(1.0)
    return _choice(sweep, space.total_weight, k, reason, fits.get(k), limit)


def _for_full_sweep(problem: Problem) -> Options:
    """Where the silhouette decides, it is worth its cost however wide the rows are."""
    options = problem.options
    if (options.k_by, options.silhouette) == ("silhouette", "auto"):
        is_exact = problem.space.n_rows <= EXACT_ROWS
        return options.model_copy(update={"silhouette": "exact" if is_exact else "auto"})
    return options


def _choice(
    sweep: Sweep, weight: float, k: int, reason: str, fit: Clustering | None, limit: int | None
) -> Choice:
    scores = tuple(
        KScore(
            each,
            name,
            value * weight / sweep.space.total_weight if name == "wss" and value else value,
        )
        for each in sorted(sweep.scores)
        for name, value in sweep.scores[each].items()
    )
    gap = sweep.scores[k]["gap"]
    note = "Undefined: too few rows or no spread." if gap is None else None
    cautions = []
    if k == limit and len(sweep.scores) > 1:
        message = (
            f"The best k, {k}, is the largest that was tried, so a larger one may be better. "
            'Raise the option "k_range".'
        )
        cautions.append(Caution("k_at_limit", message))
    measure = Measure("gap", gap, sweep.gap.sample_size, note)
    return Choice(k, reason, fit, scores, (measure,), tuple(cautions))


def _tried(sweep: Sweep) -> str:
    return f"of those tried, from {min(sweep.scores)} to {max(sweep.scores)}"


def _by_silhouette(sweep: Sweep) -> tuple[int, str]:
    k = best_k(sweep.curve("silhouette"))
    return k, f"k is {k}, which has the highest mean silhouette {_tried(sweep)}."


def _by_elbow(sweep: Sweep) -> tuple[int, str]:
    """The point of the WSS curve that lies farthest below its chord, as in Kneedle."""
    bends = sweep.curve("elbow")
    if not bends or max(bends.values()) <= 0:
        k, reason = _by_silhouette(sweep)
        return k, f"The sums of squares show no elbow, so {reason}"
    k = best_k(bends)
    return k, f"k is {k}, the elbow {_tried(sweep)}: beyond it, more clusters gain little."


def _by_gap(sweep: Sweep) -> tuple[int, str]:
    """The smallest k within a standard error of the largest gap (Dudoit and Fridlyand 2002).

    Tibshirani's own rule stops at the first flat stretch, which among many groups comes too early.
    """
    gaps = sweep.curve("gap")
    if not gaps:
        k, reason = _by_silhouette(sweep)
        return k, f"The gap statistic is undefined for these rows, so {reason}"
    best = best_k(gaps)
    k = min(k for k, gap in gaps.items() if gap >= gaps[best] - sweep.curve("gap_error")[best])
    return k, (
        f"k is {k}, the smallest whose gap statistic is within a standard error of the highest "
        f"{_tried(sweep)}."
    )


def _by_bic(sweep: Sweep) -> tuple[int, str]:
    k = best_k({k: -bic for k, bic in sweep.curve("bic").items()})
    return k, f"k is {k}, which has the lowest BIC (misfit plus complexity) {_tried(sweep)}."


# By the value of k_by. Each gives its k, and the reason in plain words.
_RULES: dict[str, Callable[[Sweep], tuple[int, str]]] = {
    "silhouette": _by_silhouette,
    "elbow": _by_elbow,
    "gap": _by_gap,
    "bic": _by_bic,
}
