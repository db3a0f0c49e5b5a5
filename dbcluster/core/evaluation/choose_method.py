"""The algorithm "auto": tries several methods on a sample, and says which to run and how.

Every contender's clusters are judged by the links between near neighbours that they cut, times a
handicap. K-means has none. The trees have a large one, since they also follow chance gaps.

Without k, the first contender chooses its own. Another k takes its place only if the cut jumps
more clearly after that many clusters, and another method then wins.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dbcluster.algorithms import ALGORITHMS
from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Problem
from dbcluster.core.algorithms.hdbscan.cut_into_k import LEAST_SHARE
from dbcluster.core.algorithms.sampled_fit import sample_to_fit
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.evaluation.choose_k import choose_k
from dbcluster.core.evaluation.external_measures import adjusted_rand
from dbcluster.core.evaluation.neighbour_graph import NeighbourGraph
from dbcluster.core.geometry.space import PRECOMPUTED, Space
from dbcluster.errors import UnreachableKError
from dbcluster.options import Options
from dbcluster.runtime.threads import map_items

_MOST_ROWS, _FEWEST_ROWS, _ROWS_PER_CLUSTER = 10_000, 2_000, 20
_MOST_K = 1000  # beyond it, no sample is both small enough for a tree and large enough for k
_FEW_K, _SCANNED_K = 6, 20
_LEAST_JUMP, _CLEARER_JUMP = 1.5, 1.25
_LARGEST_SHARE = 0.8
_SAME_CLUSTERS = 0.9  # an adjusted Rand index
_CLEAR_GAIN = 0.05  # in log-likelihood, for each row
_FAVOUR = 2 / 3  # of a mixture's cost, where its likelihood speaks for it


@dataclass(frozen=True)
class _Contender:
    algorithm: str
    handicap: float
    options: dict[str, Any] = field(default_factory=dict)


# The first that can use the distance is the default. K-medoids only stands in for k-means.
_DEFAULTS = (_Contender("kmeans", 1), _Contender("kmedoids", 1))
_RIVALS = (
    _Contender("mixture", 1.15),
    _Contender("agglomerative", 1.6),
    _Contender("hdbscan", 1.5, {"min_points": 10}),  # sees through thin bridges of noise
    _Contender("hdbscan", 1.5, {"min_points": 5}),
    _Contender("hdbscan", 1.5, {"min_points": 2}),  # follows thin lines
)


@dataclass(frozen=True)
class Candidate:
    algorithm: str
    k: int
    score: float | None  # None where the method gave no k sizeable clusters
    chosen: bool


@dataclass(frozen=True)
class Plan:
    """The request that an "auto" job becomes."""

    algorithm: str
    k: int | None  # None where the method's own choice of k stands
    options: Options
    candidates: tuple[Candidate, ...]


def choose_method(space: Space, k: int | None, options: Options, progress: Progress) -> Plan:
    default, *rivals = _contenders(options)
    if (k or 0) > _MOST_K or k == 1:
        alone = (Candidate(default.algorithm, k or 0, None, chosen=True),)
        return Plan(default.algorithm, k, _options_for(default, options, options.sample), alone)
    size = _sample_size(space, k, options)
    _, sample = sample_to_fit(space, size, options.seed)
    trial = _Trial(sample, [default, *rivals], options, part(progress, 0, 0.5))

    own_k = k or trial.default_k(part(progress, 0.5, 0.7))
    best_k, costs = own_k, trial.costs(own_k)
    if k is None and (other_k := trial.clearer_k(own_k)) != own_k:
        progress(0.85)
        other_costs = trial.costs(other_k)
        best = int(np.argmin(other_costs))
        if best and not (other_k < own_k and trial.is_lopsided(best, other_k)):
            best_k, costs = other_k, other_costs
    if np.argmin(costs) == 0:
        costs = trial.with_likelihood(best_k, costs)
    progress(1.0)

    winner = trial.contenders[int(np.argmin(costs))]
    # Fitting a rival on the same sample gives the very clusters that won.
    fit_size = options.sample if winner is default or size >= space.n_rows else size
    return Plan(
        winner.algorithm,
        k if winner is default else best_k,
        _options_for(winner, options, fit_size),
        _candidates(trial.contenders, costs, best_k, winner),
    )


def trial_bytes(space: Space, k: int | None, options: Options) -> int:
    """The memory that `choose_method` needs."""
    n_rows = min(space.n_rows, _sample_size(space, k, options))
    sample = space.take(np.arange(n_rows))
    needs = (
        ALGORITHMS[each.algorithm].memory(Problem(sample, options), k or _SCANNED_K)
        for each in _contenders(options)[: 1 if (k or 0) > _MOST_K else None]
    )
    return sum(needs) + 3 * sample.points.nbytes + 200 * n_rows


class _Trial:
    """The contenders, begun on one sample. The first is the default."""

    def __init__(
        self, space: Space, contenders: list[_Contender], options: Options, progress: Progress
    ) -> None:
        self.contenders = contenders
        self._k_range = options.k_range or (2, _SCANNED_K)
        # On a line no link can pass around a thin spot, so chance makes far deeper gaps.
        self._is_line = space.points.shape[1] == 1 and space.metric != PRECOMPUTED
        self._graph = NeighbourGraph(space, options.seed)
        self._problems = [Problem(space, _options_for(each, options, None)) for each in contenders]
        self._algorithms = [ALGORITHMS[each.algorithm] for each in contenders]
        self._clusterers: list[Clusterer] = []
        self._fits: dict[tuple[int, int], Clustering | None] = {}  # by contender and k
        for i, algorithm in enumerate(self._algorithms):
            share = part(progress, i / len(contenders), (i + 1) / len(contenders))
            self._clusterers.append(algorithm.begin(self._problems[i], share))

    def default_k(self, progress: Progress) -> int:
        return choose_k(self._problems[0], self._algorithms[0], self._clusterers[0], progress).k

    def costs(self, k: int) -> list[float]:
        """By contender: the mean share of links that leave a cluster, times the handicap.

        That is doubled for a rival that only moves a few of the default's rows.
        """
        default = self._fits[0, k] = self._clusterers[0](k, silent)  # its refusal is the job's
        costs = []
        for i, contender in enumerate(self.contenders):
            fit = self._fits[i, k] = self._fit(i, k) if i else default
            handicap = contender.handicap ** (2 if self._is_line else 1)
            cost = (self._cut(fit, weighted=True) / k + self._graph.negligible) * handicap
            costs.append(cost * 2 if i and fit and _are_alike(fit, default) else cost)
        return costs

    def with_likelihood(self, k: int, costs: list[float]) -> list[float]:
        """Where groups overlap there is no thin region, and only a likelihood can tell more."""
        return [
            cost * _FAVOUR if cost * _FAVOUR < min(costs) and self._sees_slant(i, k) else cost
            for i, cost in enumerate(costs)
        ]

    def clearer_k(self, own_k: int) -> int:
        """The k after which the cut jumps most, if it clearly beats the default's own."""
        lowest, highest = self._k_range

        def is_cheap(i: int, k: int) -> bool:
            """Only a hierarchy gives every k for the price of one."""
            return self._algorithms[i].shared_work > 0.5 or k <= _FEW_K or (i, k) == (0, own_k)

        def least_cut(k: int) -> float:
            tried = (i for i in range(len(self.contenders)) if is_cheap(i, k))
            return min(
                (self._cut(self._fit(i, k), weighted=False) for i in tried), default=math.inf
            )

        cuts = map_items(least_cut, range(2, max(highest, own_k) + 3))
        jumps = self._graph.jumps(np.array([0.0, 0.0, *cuts]))
        if not jumps[own_k]:  # no method can cut any finer
            return own_k
        best = lowest + int(np.argmax(jumps[lowest : highest + 1]))
        return best if jumps[best] > max(_LEAST_JUMP, _CLEARER_JUMP * jumps[own_k]) else own_k

    def is_lopsided(self, i: int, k: int) -> bool:
        """Whether it leaves nearly all rows in one cluster, which hides more than it shows."""
        fit = self._fits[i, k]
        return fit is None or bool(fit.sizes.max() > _LARGEST_SHARE * len(fit.labels))

    def _fit(self, i: int, k: int) -> Clustering | None:
        """None unless it gives k sizeable clusters: to cut off a few outliers is always cheap."""
        with suppress(UnreachableKError):
            fit = self._clusterers[i](k, silent)
            is_sizeable = fit.sizes.min() >= math.floor(LEAST_SHARE * len(fit.labels) / k)
            return fit if fit.k == k and is_sizeable else None
        return None

    def _cut(self, fit: Clustering | None, *, weighted: bool) -> float:
        return self._graph.normalised_cut(fit.labels, weighted=weighted) if fit else math.inf

    def _sees_slant(self, i: int, k: int) -> bool:
        """Whether a mixture has other clusters, whose slant clearly explains the rows."""
        fit, default = self._fits[i, k], self._fits[0, k]
        if not (fit and default and self._algorithms[i].has_likelihood):
            return False
        is_slanted = fit.chosen["covariance"] in ("full", "tied")
        if not is_slanted or _are_alike(fit, default):
            return False
        problem = self._problems[i]
        options = problem.options.model_copy(update={"covariance": "diag"})
        upright = self._algorithms[i].begin(replace(problem, options=options), silent)
        gain = ((upright(fit.k, silent).bic or 0.0) - (fit.bic or 0.0)) / 2
        return gain > _CLEAR_GAIN * problem.space.effective_rows


def _are_alike(a: Clustering, b: Clustering) -> bool:
    return adjusted_rand(a.labels, b.labels) > _SAME_CLUSTERS


def _contenders(options: Options) -> list[_Contender]:
    def suits(contender: _Contender) -> bool:
        algorithm = ALGORITHMS[contender.algorithm]
        can_weigh = algorithm.weighs_rows or options.row_weight is None
        return can_weigh and options.distance in algorithm.distances

    return [next(filter(suits, _DEFAULTS)), *filter(suits, _RIVALS)]


def _sample_size(space: Space, k: int | None, options: Options) -> int:
    """A tree's time grows with the columns and the square of the rows."""
    by_width = round(_MOST_ROWS * min(1, math.sqrt(4 / space.points.shape[1])))
    most_k = k or (options.k_range or [0])[-1]
    return options.sample or max(by_width, _FEWEST_ROWS, _ROWS_PER_CLUSTER * min(most_k, _MOST_K))


def _options_for(contender: _Contender, options: Options, sample: int | None) -> Options:
    sample = sample if ALGORITHMS[contender.algorithm].samples else None
    return options.model_copy(update=contender.options | {"sample": sample})


def _candidates(
    contenders: list[_Contender], costs: list[float], k: int, winner: _Contender
) -> tuple[Candidate, ...]:
    """One for each method, with its best score."""
    least: dict[str, float] = {}
    for contender, cost in zip(contenders, costs, strict=True):
        least[contender.algorithm] = min(cost, least.get(contender.algorithm, math.inf))
    return tuple(
        Candidate(name, k, 1 - cost if cost < math.inf else None, name == winner.algorithm)
        for name, cost in least.items()
    )
