"""The fit phase: each task's way to a label for every row."""

from dataclasses import dataclass, replace

import numpy as np

from dbcluster.algorithms import ALGORITHMS, Algorithm
from dbcluster.core.algorithms.clustering import Clustering, Problem, Tree
from dbcluster.core.algorithms.sampled_fit import extend, rows_to_fit
from dbcluster.core.algorithms.trees import cut_tree
from dbcluster.core.data.arrays import NOISE, Ints, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.data.counting import cluster_sizes, first_rows_and_sizes
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.evaluation.choose_k import KScore, choose_k
from dbcluster.core.evaluation.stability import measure_stability
from dbcluster.core.geometry.space import Space
from dbcluster.db.input.keys import Keys
from dbcluster.db.results.stored import StoredTree
from dbcluster.errors import InputError
from dbcluster.options import MAX_K, Options
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.runtime import memory
from dbcluster.runtime.rowwise import per_row


@dataclass(frozen=True)
class Labelling:
    clustering: Clustering
    numbers: Labels  # by label, the number that users see
    k_scores: tuple[KScore, ...] = ()
    given_names: list[str] | None = None  # by label, for labels made elsewhere
    has_noise: bool = False  # the algorithm tells its outliers itself, as noise

    def numbered(self, labels: Labels | Ints) -> Labels:
        return np.append(self.numbers, np.int32(NOISE))[labels]


def fit(
    space: Space, keys: Keys, name: str, k: int | None, options: Options, progress: Progress
) -> Labelling:
    if k is not None and k > space.n_rows:
        raise InputError(f"k is {k}, but only {space.n_rows} rows can be used. Give a smaller k.")
    algorithm = ALGORITHMS[name]
    rows = rows_to_fit(space.n_rows, options.sample, options.seed)
    problem = Problem(
        space if rows is None else space.take(rows), options, _start_rows(keys, options)
    )
    remedy = "Use fewer rows or a smaller k"
    if algorithm.samples:
        remedy = (
            'Set the option "sample" to fit on fewer rows, use a method that needs less, such as '
            "kmeans or ward linkage"
        )
    memory.require(
        algorithm.memory(problem, k or options.k_range[1]),
        f"{name} on {problem.space.n_rows:,} rows",
        remedy,
    )
    clustering, k_scores = _solve(problem, algorithm, k, progress)
    if rows is not None:
        clustering = extend(clustering, rows, space)
    if problem.start_rows is not None:
        return Labelling(clustering, np.arange(1, clustering.k + 1, dtype=np.int32))
    return Labelling(
        clustering, _largest_first(clustering), k_scores, has_noise=algorithm.has_noise
    )


def _solve(
    problem: Problem, algorithm: Algorithm, k: int | None, progress: Progress
) -> tuple[Clustering, tuple[KScore, ...]]:
    space, options = problem.space, problem.options
    own_share = 1 / (1 + options.stability)
    clusterer = algorithm.begin(problem, part(progress, 0, algorithm.shared_work * own_share))
    rest = part(progress, algorithm.shared_work * own_share, own_share)
    k_scores: tuple[KScore, ...] = ()
    if k is None and algorithm.takes_k:
        choice = choose_k(space, clusterer, options, rest)
        measures = choice.clustering.measures + choice.measures
        clustering, k_scores = replace(choice.clustering, measures=measures), choice.scores
    else:
        clustering = clusterer(k or 0, rest)
    if options.stability:
        stability = measure_stability(problem, algorithm, clustering, part(progress, own_share, 1))
        clustering = replace(clustering, measures=(*clustering.measures, stability))
    return clustering, k_scores


def cut(stored: StoredTree, space: Space, k: int | None, options: Options) -> Labelling:
    height = options.height
    left, right, heights, sizes = stored.merges.T
    tree = Tree(
        left.astype(np.int64) - 1,
        right.astype(np.int64) - 1,
        heights.copy(),
        sizes.astype(np.int64),
    )
    rows = rows_to_fit(space.n_rows, options.sample, stored.run_options["seed"])
    clustering = cut_tree(space if rows is None else space.take(rows), tree, k, height or 0.0)
    # The tree stays with its own run.
    clustering = replace(clustering, tree=None, chosen={"linkage": stored.run_options["linkage"]})
    _require_few_enough(clustering, f"a cut at height {height} gives", "Cut higher.")
    if rows is not None:
        clustering = extend(clustering, rows, space)
    return Labelling(clustering, _largest_first(clustering))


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
    return Labelling(clustering, _largest_first(clustering), given_names=names)


def score(space: Space, model: FrozenModel) -> Labelling:
    found, probabilities = model.labeller.label_with_probabilities(space)
    labels, used = _compact(found)
    centres = model.centres[used] if space.has_coordinates and len(used) else None
    clustering = Clustering(labels, probabilities=probabilities, centres=centres)
    return Labelling(clustering, (used + 1).astype(np.int32))


def _start_rows(keys: Keys, options: Options) -> Ints | None:
    if isinstance(options.init, str):
        return None
    rows = [keys.find(key) for key in options.init]
    if None in rows:
        raise InputError(
            f'option "init" names the key {options.init[rows.index(None)]}, which is not in the '
            "source or was left out. Give keys of complete rows."
        )
    return np.array(rows)


def _largest_first(clustering: Clustering) -> Labels:
    """Of two clusters of one size, the one with the lowest key goes first."""
    k = clustering.k
    first_rows, sizes = first_rows_and_sizes(clustering.labels, k)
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
