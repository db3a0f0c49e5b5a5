"""Expectation and maximisation, and what keeps a component from collapsing.

The likelihood grows without limit as a component narrows on a few rows or on equal values. So no
variance may fall under a floor, and a component with too few rows for a covariance borrows the
rest from all components' pooled one. Elsewhere, the estimates are those of maximum likelihood.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.weighted_rows import WeightedRows
from dbcluster.core.algorithms.mixture.gaussians import BLOCK_ROWS, Gaussians, chunk_size, e_step
from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.progress import Progress
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import chunk_results

# As shares of a column's deviation. Under the highest, a flag's two values can still be parted.
_LOWEST_FLOOR, _HIGHEST_FLOOR = 1e-3, 0.7
_TRIMMED = 0.01  # of the values at each end, so that outliers don't raise a floor
_MOST_CONDITION = 1e13  # an eigenvalue this far below the largest is mostly rounding


@dataclass(frozen=True)
class Form:
    """A family of covariance matrices."""

    name: str
    is_diagonal: bool = False
    is_round: bool = False  # one variance for all columns
    is_shared: bool = False  # one covariance for all components

    def n_parameters(self, k: int, n_columns: int) -> int:
        each = n_columns if self.is_diagonal else n_columns * (n_columns + 1) // 2
        covariances = (1 if self.is_round else each) * (1 if self.is_shared else k)
        return covariances + k * n_columns + k - 1

    def rows_needed(self, n_columns: int) -> int:
        """For a covariance that is not nearly singular by chance."""
        return 4 if self.is_diagonal else 2 * n_columns + 2


# From the fewest parameters to the most.
FORMS = (
    Form("spherical", is_diagonal=True, is_round=True),
    Form("diag", is_diagonal=True),
    Form("tied", is_shared=True),
    Form("full"),
)


def deviation_floors(sample: Floats) -> Floats:
    """The least standard deviation that a component may have in each column.

    It grows with the chance that two rows have the same value there. In a column of steps, such as
    ratings, it comes to just over half a step. Components on neighbouring values then blend into a
    smooth density, so they gain nothing over one component that spans them all.
    """
    ordered, n_rows = np.sort(sample, axis=0), len(sample)
    trimmed = min(math.ceil(_TRIMMED * n_rows), (n_rows - 1) // 4)
    bulk = np.clip(ordered, ordered[trimmed], ordered[-1 - trimmed]) - ordered[trimmed]
    deviations = np.where(bulk[-1] > 0, bulk.std(axis=0), (ordered - ordered[0]).std(axis=0))
    earlier_equals = [np.arange(n_rows) - np.searchsorted(column, column) for column in ordered.T]
    tied_share = np.sum(earlier_equals, axis=1) / max(1, math.comb(n_rows, 2))
    floors = deviations * np.clip(2 * tied_share, _LOWEST_FLOOR, _HIGHEST_FLOOR)
    # A constant column is the same in every component, so any floor will do.
    return np.where(floors > 1e-150, floors, max(floors.max(), 1e-150) if floors.any() else 1.0)


class Statistics(NamedTuple):
    """Sums over the rows by component, weighted by the posteriors.

    They are of offsets from the components' means, so large values cost no precision.
    """

    counts: Floats  # (k)
    sums: Floats  # (k, columns)
    products: Floats  # (k, columns, columns), or only the diagonals: (k, 1, columns)
    wins: Floats  # (k): the rows for which each is the likeliest
    log_likelihood: Floats  # (1)


@dataclass(frozen=True)
class Estimate:
    form: Form
    gaussians: Gaussians
    mean_log_likelihood: float  # before the last M-step
    n_empty: int  # components that were the likeliest for no row
    converged: bool


def run_em(
    rows: WeightedRows,
    gaussians: Gaussians,
    form: Form,
    floors: Floats,
    tol: float,
    max_iter: int,
    progress: Progress,
) -> Estimate:
    """Iterates until the mean log-likelihood of a row changes by at most `tol`."""
    likelihood, converged, n_done = -math.inf, False, 0
    while not converged and n_done < max_iter:
        statistics = expectation(rows, gaussians, form)
        gaussians = maximisation(statistics, gaussians.means, form, floors)
        before, likelihood = likelihood, statistics.log_likelihood[0] / statistics.counts.sum()
        converged, n_done = bool(abs(likelihood - before) <= tol), n_done + 1
        progress(max(n_done / max_iter, n_done / (n_done + 5)))
    return Estimate(form, gaussians, likelihood, int((statistics.wins == 0).sum()), converged)


def from_centres(
    rows: WeightedRows, centres: Floats, form: Form, floors: Floats, whitening: Floats | None = None
) -> Gaussians:
    """The components of the rows that are nearest to each centre, after any `whitening`."""
    k, n_columns = centres.shape
    if whitening is None:
        whitening = np.full((1, 1, n_columns), 1 / floors.min())
    narrow = np.repeat(1e6 * whitening, k, axis=0)  # so that no row is shared between centres
    statistics = expectation(rows, Gaussians.of(np.ones(k), centres, narrow), form)
    return maximisation(statistics, centres, form, floors)


def expectation(rows: WeightedRows, gaussians: Gaussians, form: Form) -> Statistics:
    k, n_columns = gaussians.means.shape
    shapes = k, (k, n_columns), (k, 1 if form.is_diagonal else n_columns, n_columns), k, 1

    def work(points: Floats, weights: Floats) -> Statistics:
        statistics = Statistics(*map(np.zeros, shapes))
        _add_rows(points, weights, gaussians, statistics)
        return statistics

    chunks = chunk_results(work, rows.points, rows.weights, size=chunk_size(len(rows.points)))
    total = next(chunks)
    for chunk in chunks:
        total = Statistics(*map(np.add, total, chunk))
    return total


def maximisation(statistics: Statistics, means: Floats, form: Form, floors: Floats) -> Gaussians:
    """The likeliest components, from statistics that were taken around `means`."""
    counts = np.maximum(statistics.counts, 1e-10)
    shifts = statistics.sums / counts[:, None]
    others = shifts[:, None] if form.is_diagonal else shifts[:, :, None]
    scatters = statistics.products - statistics.sums[:, None] * others
    covariances = scatters.sum(axis=0, keepdims=True) / counts.sum()
    if not form.is_shared:
        lacking = np.maximum(form.rows_needed(len(floors)) - counts, 0)[:, None, None]
        covariances = (scatters + lacking * covariances) / (counts[:, None, None] + lacking)
    whitening = _whitening(covariances, form, floors)
    shape = len(counts), whitening.shape[1], len(floors)
    return Gaussians.of(counts, means + shifts, np.broadcast_to(whitening, shape).copy())


def _whitening(covariances: Floats, form: Form, floors: Floats) -> Floats:
    """Inverse square roots of the covariances, once those are raised to the floors."""
    if form.is_round:
        return np.maximum(covariances.mean(axis=2, keepdims=True), np.mean(floors**2)) ** -0.5
    if form.is_diagonal:
        return np.maximum(covariances, floors**2) ** -0.5
    variances, axes = np.linalg.eigh(covariances / floors / floors[:, None])
    least = np.maximum(1, variances[:, -1:] / _MOST_CONDITION)
    return axes.mT / np.sqrt(np.maximum(variances, least))[:, :, None] / floors


@kernel
def _add_rows(points: Floats, weights: Floats, gaussians: Gaussians, totals: Statistics) -> None:
    """Empty `weights` mean 1 each."""
    counts, sums, products, wins, log_likelihood = totals
    means, n_columns = gaussians.means, points.shape[1]
    members, shares = np.empty(BLOCK_ROWS, np.int64), np.empty(BLOCK_ROWS)
    offsets, weighted = np.empty((BLOCK_ROWS, n_columns)), np.empty((BLOCK_ROWS, n_columns))
    for start in range(0, len(points), BLOCK_ROWS):
        posteriors, best, log_densities = e_step(points[start : start + BLOCK_ROWS], gaussians)
        row_weights = weights[start : start + BLOCK_ROWS] if len(weights) else np.ones(len(best))
        for i in range(len(best)):
            wins[best[i]] += 1
            log_likelihood[0] += row_weights[i] * log_densities[i]
        for j in range(len(means)):
            size = 0
            for i in range(len(best)):
                members[size], shares[size] = start + i, posteriors[j, i] * row_weights[i]
                size += posteriors[j, i] > 0
            for i in range(size):
                row, share = np.uint64(members[i]), shares[i]
                counts[j] += share
                for f in range(n_columns):
                    offset = points[row, f] - means[j, f]
                    offsets[i, f], weighted[i, f] = offset, share * offset
                    sums[j, f] += share * offset
            if products.shape[1] == 1:
                for i in range(size):
                    for f in range(n_columns):
                        products[j, 0, f] += offsets[i, f] * weighted[i, f]
            elif size:
                outer = np.dot(offsets[:size].T, weighted[:size])
                for f in range(n_columns):
                    for g in range(n_columns):
                        products[j, f, g] += outer[f, g]
