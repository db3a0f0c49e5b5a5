"""Constrained k-means (Bradley, Bennett and Demiriz, 2000).

As in Lloyd's algorithm, each iteration labels the rows and moves each centre to its rows' mean.
But the labels are the cheapest that keep every cluster within the bounds (transport.py). They
come with a price for each cluster, by which the model labels new rows (prices.py).

Plain k-means gives the first start. Where its clusters are far from the bounds, starts that are
drawn in proportion to the density compete with it on a sample, and the best goes on to all rows.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dbcluster.core.algorithms.clustering import (
    Clusterer,
    Clustering,
    Iteration,
    Problem,
    ratio_stalled,
)
from dbcluster.core.algorithms.kmeans import fit as plain
from dbcluster.core.algorithms.kmeans.bounded.bounds import Bounds
from dbcluster.core.algorithms.kmeans.bounded.prices import CheapestCentre, off_the_borders
from dbcluster.core.algorithms.kmeans.bounded.transport import Transport
from dbcluster.core.algorithms.kmeans.bounded.whole_rows import Loads, whole_labels
from dbcluster.core.algorithms.kmeans.weighted_rows import WeightedRows, in_whole_weights
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.findings import Caution
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.data.weights import or_ones, sample_copies
from dbcluster.core.geometry.duplicates import first_copies
from dbcluster.core.geometry.space import Space
from dbcluster.errors import UnreachableKError
from dbcluster.options import Options
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.rowwise import gathered
from dbcluster.runtime.threads import map_items, thread_count

_NEARLY_WITHIN = 0.02  # of the rows; if no more must move, plain k-means is the only start
_SAMPLE_ROWS, _ROWS_PER_CLUSTER = 3000, 60
_GROWTH = 5  # from one sample to the next
_MOST_STARTS, _STARTS_WORK = 9, 2**24  # rows x centres x columns, over all drawn starts
_SAMPLE_TOL, _SAMPLE_ITERATIONS = 1e-4, 100


@dataclass(frozen=True)
class _Rows:
    """The fit's own rows, then any held-out ones. Those count in a size, but pull on no centre."""

    own: WeightedRows
    points: Floats
    loads: Loads

    def sample(self, size: int, k: int, rng: np.random.Generator) -> "_Rows":
        """Unweighted rows that are drawn by weight, with the bounds scaled to them."""
        drawn = sample_copies(len(self.own.points), self.own.weights, size, rng)
        points, share = self.points[drawn], len(drawn) / self.loads.amounts.sum()
        fewest = min(max(1, math.floor(self.loads.fewest * share)), len(drawn) // k)
        most = max(math.ceil(self.loads.most * share), math.ceil(len(drawn) / k))
        loads = Loads(np.ones(len(drawn), np.int64), fewest, most)
        return _Rows(WeightedRows(points, self.own.spherical), points, loads)


@dataclass(frozen=True)
class _State:
    centres: Floats
    prices: Floats
    history: tuple[Iteration, ...] = ()
    converged: bool = False


def begin(problem: Problem, progress: Progress) -> Clusterer:
    return partial(_fit, problem)


def _fit(problem: Problem, k: int, progress: Progress) -> Clustering:
    bounds, options = Bounds.of(problem), problem.options
    bounds.require(k)
    free = plain.begin(problem, silent)(k, part(progress, 0, 0.1))
    assert free.centres is not None
    space = _with_held_out(problem)
    rows = _in_whole_units(space, problem.space, bounds)

    state = _State(free.centres, np.zeros(k))
    labeller = CheapestCentre.of(state.centres, state.prices)
    labels = labeller.label(space)
    beyond = np.abs(rows.loads.beyond(rows.loads.of(labels, k))).sum()
    if not beyond:
        return replace(free, labels=labels[: problem.space.n_rows], labeller=labeller)
    if beyond > _NEARLY_WITHIN * rows.loads.amounts.sum():
        state = _start_on_samples(rows, state, problem, part(progress, 0.1, 0.5))
    state = _lloyd(rows, state, options, part(progress, 0.5, 1))

    found, prices = whole_labels(rows.points, rows.loads, state.centres, state.prices)
    if found is None:
        raise _cannot_pack(bounds, k)
    margin = state.history[-1].wcv / problem.space.total_weight / 100
    prices = off_the_borders(rows.points, found, state.centres, prices, margin)
    labeller = CheapestCentre.of(state.centres, prices)
    if bounds.is_weighted and len(astray := _exceptions(space, labeller, found)):
        astray = astray[astray < problem.space.n_rows]
        labeller = labeller.with_exceptions(astray, rows.points[astray], found[astray], margin)
    cautions = [] if state.converged else [plain.not_converged(options.max_iter)]
    if n_astray := int(np.count_nonzero(labeller.label(space) != found)):
        cautions.append(_parted(n_astray))
    progress(1)
    return Clustering(
        found[: problem.space.n_rows],
        labeller,
        centres=state.centres,
        held_out_labels=found[problem.space.n_rows :],
        converged=state.converged,
        iterations=state.history,
        cautions=tuple(cautions),
    )


def _exceptions(space: Space, labeller: CheapestCentre, labels: Labels) -> Ints:
    """The rows that lie against the prices, but for those whose copies lie in other clusters."""
    if not len(astray := np.flatnonzero(labeller.label(space) != labels)):
        return astray
    firsts = first_copies(space.points)
    return astray[~np.isin(firsts[astray], firsts[labels != labels[firsts]])]


def _with_held_out(problem: Problem) -> Space:
    space, others = problem.space._replace(points=gathered(problem.space.points)), problem.held_out
    if others is None or not others.n_rows:
        return space
    points = np.concatenate([space.points, others.points])
    return space._replace(points=points, weights=np.append(space.weights, others.weights))


def _in_whole_units(space: Space, own: Space, bounds: Bounds) -> _Rows:
    whole, unit = in_whole_weights(space)
    amounts = whole.every_weight().astype(np.int64)
    # Each weight may have been rounded by a unit, which must not count as breaking a bound.
    slack = int(np.count_nonzero(whole.weights * unit != space.weights))
    fewest = max(math.ceil(bounds.fewest / unit) - slack, int(amounts.min()))
    most = math.floor(min(bounds.most / unit + slack, amounts.sum()))
    pulling = WeightedRows(space.points[: own.n_rows], own.is_spherical, own.weights)
    return _Rows(pulling, space.points, Loads(amounts, fewest, most))


def _start_on_samples(rows: _Rows, first: _State, problem: Problem, progress: Progress) -> _State:
    """The best of several starts on a small sample, then refined on ever larger ones."""
    (k, n_columns), n_rows, options = first.centres.shape, len(rows.own.points), problem.options
    rng = np.random.default_rng([options.seed, k])
    short = Options(
        tol=max(options.tol, _SAMPLE_TOL), max_iter=min(options.max_iter, _SAMPLE_ITERATIONS)
    )
    size = max(_SAMPLE_ROWS, _ROWS_PER_CLUSTER * k)
    sample = rows if n_rows <= 2 * size else rows.sample(size, k, rng)

    starts = [first]
    if options.init == "auto":
        affordable = _STARTS_WORK // (len(sample.points) * k * (n_columns + 8))
        for _ in range(min(max(affordable, 1), _MOST_STARTS) + options.restarts - 1):
            weights = sample.own.every_weight()
            order = np.argsort(rng.exponential(size=len(weights)) / weights)
            if len(drawn := sample.own.distinct(order, k)) == k:
                starts.append(_State(sample.points[drawn], first.prices))
    ends = map_items(lambda start: _lloyd(sample, start, short, silent), starts)
    state = min(ends, key=lambda end: end.history[-1].wcv)
    progress(0.5)
    while 2 * (size := size * _GROWTH) <= n_rows:
        state = _lloyd(rows.sample(size, k, rng), state, short, silent)
    return state


def _lloyd(rows: _Rows, start: _State, options: Options, progress: Progress) -> _State:
    own, loads, centres, prices = rows.own, rows.loads, start.centres, start.prices
    k, n_own, weights = len(centres), len(own.points), or_ones(own.weights, len(own.points))
    fewest, most = np.full(k, loads.fewest), np.full(k, loads.most)
    history: list[Iteration] = []
    labels, converged = np.full(n_own, -1, np.int32), False
    while not converged and len(history) < options.max_iter:
        transport = Transport(rows.points, loads.amounts, centres, prices)
        before, labels, prices = labels, transport.solve(fewest, most)[:n_own], transport.prices
        offsets, masses, wcv = _sums(own.points, weights, labels, centres)
        moved = int(np.count_nonzero(labels != before))
        history.append(Iteration(wcv, plain.summed_distances(centres), moved))

        old, centres = (
            centres,
            own.as_centres(centres + offsets / np.where(masses > 0, masses, 1)[:, None], centres),
        )
        between = masses @ (old - masses @ old / masses.sum()) ** 2
        variance = (wcv + between.sum()) / masses.sum() / centres.shape[1]
        converged = not moved or bool(((centres - old) ** 2).sum() <= options.tol * variance)
        converged |= options.stop == "ratio" and ratio_stalled(history)
        progress(max(len(history) / options.max_iter, len(history) / (len(history) + 10)))
    return _State(centres, prices, tuple(history), converged)


@fast_kernel
def _sums(
    points: Floats, weights: Floats, labels: Labels, centres: Floats
) -> tuple[Floats, Floats, float]:
    """By cluster, the summed offsets from its centre and its weight; and the squared error."""
    offsets, masses, error = np.zeros(centres.shape), np.zeros(len(centres)), 0.0
    for row in range(len(points)):
        label = np.uint32(labels[row])
        masses[label] += weights[row]
        for f in range(points.shape[1]):
            offset = points[row, f] - centres[label, f]
            offsets[label, f] += weights[row] * offset
            error += weights[row] * offset * offset
    return offsets, masses, error


def _cannot_pack(bounds: Bounds, k: int) -> UnreachableKError:
    return UnreachableKError(
        f'no way was found to put whole rows into {k:,} clusters within the option "size". The '
        f"mean cluster would weigh {bounds.total / k:,.6g}, and one row weighs up to "
        f"{bounds.heaviest:,.6g}. Leave about that much room on each side of the mean."
    )


def _parted(n_rows: int) -> Caution:
    return Caution(
        "parted_copies",
        'Rows with the same features had to be parted to keep the option "size". A scoring and '
        f"predict() cannot tell them apart, so they give {n_rows:,} of this run's rows another "
        "cluster. To avoid that, widen the bounds, or add a feature.",
    )


def memory(problem: Problem, k: int) -> int:
    n_rows, n_columns = problem.space.points.shape
    transports = n_rows + thread_count() * min(n_rows, 2 * max(_SAMPLE_ROWS, _ROWS_PER_CLUSTER * k))
    pairs = k * k * max(40, 24 * thread_count())
    return plain.memory(problem, k) + 400 * transports + 8 * n_rows * n_columns + pairs
