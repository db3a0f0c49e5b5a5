"""The fit phase: each task's way to a label for every row."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dbcluster.algorithms import ALGORITHMS, Algorithm
from dbcluster.core.algorithms.clustering import Clustering, Problem, Tree
from dbcluster.core.algorithms.sampled_fit import extend, rows_to_fit, sample_to_fit
from dbcluster.core.algorithms.trees import cut_tree
from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.data.counting import cluster_sizes, cluster_weights, first_rows_and_sizes
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.data.weights import NO_WEIGHTS
from dbcluster.core.evaluation.choose_k import Choice, KScore, choose_k
from dbcluster.core.evaluation.choose_method import Plan, choose_method, trial_bytes
from dbcluster.core.evaluation.stability import measure_stability
from dbcluster.core.geometry.space import Space
from dbcluster.db.input.keys import Keys
from dbcluster.db.results.stored import StoredTree
from dbcluster.errors import InputError, UnfitRowsError
from dbcluster.options import MAX_K, Options
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.runtime import memory
from dbcluster.runtime.rowwise import per_row

_USUAL_K = 10  # for the estimate of memory, until k is chosen


@dataclass(frozen=True)
class Labelling:
    clustering: Clustering
    numbers: Labels  # by label, the number that users see
    algorithm: Algorithm | None = None  # that made the labels, where one of ours did
    k_reason: str | None = None  # how its k was set, in plain words
    k_scores: tuple[KScore, ...] = ()
    given_names: list[str] | None = None  # by label, for labels made elsewhere
    without_far: tuple[Space, Clustering] | None = None  # the fit itself, if far rows joined later
    plan: Plan | None = None  # what the request became, where methods were compared

    @property
    def has_noise(self) -> bool:
        """Whether the algorithm tells its outliers itself, as noise."""
        return self.clustering.found_own_k and bool(self.algorithm and self.algorithm.has_noise)

    def numbered(self, labels: Labels | Ints) -> Labels:
        return self._numbers_then_noise[labels]

    @cached_property
    def _numbers_then_noise(self) -> Labels:
        return np.append(self.numbers, np.int32(NOISE))


def fit(
    space: Space,
    keys: Keys,
    name: str,
    k: int | None,
    options: Options,
    progress: Progress,
    held_out: Space | None = None,
) -> Labelling:
    if k is not None and k > space.n_rows:
        raise UnfitRowsError(
            f"k is {k}, but only {space.n_rows} rows can be used. Give a smaller k."
        )
    algorithm = ALGORITHMS[name]
    if algorithm.compares_methods:
        return _fit_best_method(space, keys, k, options, progress)
    rows, fitted = sample_to_fit(space, options.sample, options.seed)
    starts = _start_rows(keys, rows, options)
    problem = Problem(fitted, options, starts, fitted.n_rows / space.n_rows, held_out)
    _require_memory(problem, name, k or (options.k_range or [_USUAL_K])[-1])
    own_share = 1 / (1 + options.stability)
    clustering, choice = _solve(problem, name, k, part(progress, 0, own_share))
    if options.stability:
        stability = measure_stability(problem, algorithm, clustering, part(progress, own_share, 1))
        clustering = replace(clustering, measures=(*clustering.measures, stability))
    if rows is not None:
        clustering = extend(clustering, rows, space)
    numbers = np.arange(1, clustering.k + 1, dtype=np.int32)
    if problem.start_rows is None:
        numbers = largest_first(clustering, space.weights)
    if choice:
        return Labelling(clustering, numbers, algorithm, choice.reason, choice.scores)
    how = "follows from the density of the rows" if clustering.found_own_k else "was given"
    return Labelling(clustering, numbers, algorithm, f"k {how}.")


def _fit_best_method(
    space: Space, keys: Keys, k: int | None, options: Options, progress: Progress
) -> Labelling:
    remedy = 'Set the option "sample" to compare them on fewer rows'
    memory.require(trial_bytes(space, k, options), "comparing the methods", remedy)
    plan = choose_method(space, k, options, part(progress, 0, 0.5))
    won = fit(space, keys, plan.algorithm, plan.k, plan.options, part(progress, 0.5, 1))
    if k is None and plan.k is not None:
        won = replace(won, k_reason=f"k is {plan.k}, which was chosen together with the method.")
    return replace(won, plan=plan)


def _solve(
    problem: Problem, name: str, k: int | None, progress: Progress
) -> tuple[Clustering, Choice | None]:
    algorithm = ALGORITHMS[name]
    clusterer = algorithm.begin(problem, part(progress, 0, algorithm.shared_work))
    rest = part(progress, algorithm.shared_work, 1)
    if k is not None:
        return clusterer(k, rest), None
    if not algorithm.sweeps_k:
        return replace(clusterer(0, rest), found_own_k=True), None
    choice = choose_k(problem, algorithm, clusterer, part(rest, 0, 0.6))
    _require_memory(problem, name, choice.k)
    found = choice.clustering or clusterer(choice.k, part(rest, 0.6, 1))
    measures, cautions = found.measures + choice.measures, found.cautions + choice.cautions
    return replace(found, measures=measures, cautions=cautions), choice


def _require_memory(problem: Problem, name: str, k: int) -> None:
    remedy = "Use fewer rows or a smaller k"
    if ALGORITHMS[name].samples:
        remedy = (
            'Set the option "sample" to fit on fewer rows, use a method that needs less, such as '
            "kmeans or ward linkage"
        )
    needed = ALGORITHMS[name].memory(problem, k)
    memory.require(needed, f"{name} on {problem.space.n_rows:,} rows", remedy)


def cut(
    stored: StoredTree, space: Space, name: str | None, k: int | None, options: Options
) -> Labelling:
    """`name` is that of the algorithm that built the tree."""
    height = options.height
    left, right, heights, sizes = stored.merges.T
    tree = Tree(
        left.astype(np.int64) - 1,
        right.astype(np.int64) - 1,
        heights.copy(),
        sizes.astype(np.int64),
    )
    fitted_with = stored.run["options"]
    rows = rows_to_fit(space.n_rows, fitted_with.get("sample"), fitted_with["seed"])
    clustering = cut_tree(space if rows is None else space.take(rows), tree, k, height or 0.0)
    # The tree stays with its own run.
    clustering = replace(clustering, tree=None, chosen={"linkage": fitted_with["linkage"]})
    _require_few_enough(clustering, f"a cut at height {height} gives", "Cut higher.")
    if rows is not None:
        clustering = extend(clustering, rows, space)
    reason = "k was given." if k else "k follows from the height of the cut."
    return Labelling(clustering, largest_first(clustering), ALGORITHMS[name or ""], reason)


def adopt(given: Column) -> Labelling:
    """Labels made elsewhere, where -1 means noise."""
    noise = given.categories.index("-1") if "-1" in given.categories else NOISE
    codes = per_row(
        lambda chunk: np.where(chunk == noise, NOISE, chunk), given.values, dtype=np.int32
    )
    labels, used = _compact(codes)
    clustering = Clustering(labels)
    _require_few_enough(clustering, f'"{given.name}" has', "Name a column of cluster labels.")
    names = [given.categories[code] for code in used]
    return Labelling(clustering, largest_first(clustering, given.weights), given_names=names)


def score(space: Space, model: FrozenModel) -> Labelling:
    if not space.n_rows:
        return Labelling(Clustering(np.empty(0, np.int32)), np.empty(0, np.int32))
    found, probabilities = model.labeller.label_with_probabilities(space)
    labels, used = _compact(found)
    centres = model.centres[used] if space.has_coordinates and len(used) else None
    clustering = Clustering(labels, probabilities=probabilities, centres=centres)
    return Labelling(clustering, (used + 1).astype(np.int32))


def _start_rows(keys: Keys, fitted: Ints | None, options: Options) -> Ints | None:
    if isinstance(options.init, str):
        return None
    keys = keys if fitted is None else keys.take(fitted)
    rows = [keys.find(key) for key in options.init]
    if None in rows:
        raise InputError(
            f'option "init" names the key {options.init[rows.index(None)]}, which is not in the '
            "source or was left out. Give keys of complete rows."
        )
    return np.array(rows)


def largest_first(clustering: Clustering, weights: Floats = NO_WEIGHTS) -> Labels:
    """Of two clusters of one size, or weight, the one with the lowest key goes first."""
    k = clustering.k
    first_rows, counts = first_rows_and_sizes(clustering.labels, k)
    sizes = cluster_weights(clustering.labels, weights, k) if len(weights) else counts
    numbers = np.empty(k, np.int32)
    numbers[np.lexsort((first_rows, -sizes))] = np.arange(1, k + 1)
    return numbers


def _compact(codes: Labels) -> tuple[Labels, Ints]:
    """Labels with none unused, and the code behind each."""
    used = np.flatnonzero(cluster_sizes(codes))
    labels = np.full(codes.max() + 2, NOISE, np.int32)
    labels[used] = np.arange(len(used))
    return per_row(labels.take, codes, dtype=np.int32), used


def _require_few_enough(clustering: Clustering, subject: str, remedy: str) -> None:
    if clustering.k > 10 * MAX_K:
        raise InputError(
            f"{subject} {clustering.k:,} clusters, over the limit of {10 * MAX_K:,}. {remedy}"
        )
