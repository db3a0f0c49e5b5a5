"""Expectation and maximisation, and what keeps a component from collapsing.

The likelihood grows without limit as a component narrows on a few rows or on equal values. So no
variance may fall under a floor, and a component with too few rows for a covariance borrows the
rest from all components' pooled one. Elsewhere, the estimates are those of maximum likelihood.
"""

import math
from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.kmeans.weighted_rows import WeightedRows
from dbcluster.core.algorithms.mixture.e_step import Statistics, expectation
from dbcluster.core.algorithms.mixture.gaussians import Gaussians
from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.progress import Progress
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.simd import copy_into

# As shares of a column's deviation. Under the highest, a flag's two values can still be parted.
_LOWEST_FLOOR, _HIGHEST_FLOOR = 1e-3, 0.7
_TRIMMED = 0.01  # of the values at each end, so that outliers don't raise a floor
_POLISHED = 1e-3  # of tol: a next gain that is not worth an iteration
_LEAST_COUNT = 1e-10  # of rows, so that an empty component stays finite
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
    *,
    polish: bool = False,
) -> Estimate:
    """Iterates until the mean log-likelihood of a row changes by at most `tol`.

    EM's gains fall by a steady ratio. Where it is a half or less, the optimum itself is only a few
    iterations further, and `polish` takes them.
    """
    likelihood, gain = -math.inf, math.inf
    for n_done in range(1, max_iter + 1):
        statistics = expectation(rows, gaussians, is_diagonal=form.is_diagonal)
        gaussians = maximisation(statistics, gaussians.means, form, floors)
        before, likelihood = likelihood, statistics.log_likelihood[0] / statistics.counts.sum()
        earlier_gain, gain = gain, abs(likelihood - before)
        progress(max(n_done / max_iter, n_done / (n_done + 5)))
        ratio = gain / earlier_gain if gain < earlier_gain else 1.0
        if gain <= tol and not (polish and ratio <= 0.5 and gain * ratio > _POLISHED * tol):
            break
    n_empty = int((statistics.wins == 0).sum())
    return Estimate(form, gaussians, likelihood, n_empty, converged=bool(gain <= tol))


def from_centres(
    rows: WeightedRows, centres: Floats, form: Form, floors: Floats, whitening: Floats | None = None
) -> Gaussians:
    """The components of the rows that are nearest to each centre, after any `whitening`."""
    k, n_columns = centres.shape
    if whitening is None:
        whitening = np.full((1, 1, n_columns), 1 / floors.min())
    narrow = np.repeat(1e6 * whitening, k, axis=0)  # so that no row is shared between centres
    start = Gaussians(np.ascontiguousarray(centres), np.zeros(k), narrow)
    return maximisation(
        expectation(rows, start, is_diagonal=form.is_diagonal), centres, form, floors
    )


def maximisation(statistics: Statistics, means: Floats, form: Form, floors: Floats) -> Gaussians:
    """The likeliest components, from statistics that were taken around `means`."""
    needed = form.rows_needed(len(floors))
    return Gaussians(
        *_estimates(*statistics[:3], means, floors, needed, form.is_round, form.is_shared)
    )


@kernel
def _estimates(
    counts: Floats,
    sums: Floats,
    products: Floats,
    means: Floats,
    floors: Floats,
    rows_needed: int,
    is_round: bool,
    is_shared: bool,
) -> tuple[Floats, Floats, Floats]:
    """The fields of `Gaussians`."""
    k, height, n_columns = products.shape
    moved, log_scales = np.empty((k, n_columns)), np.empty(k)
    matrices = np.empty(products.shape)  # scatters, then covariances, then their whitening
    pooled, total = np.zeros((height, n_columns)), counts.sum()
    for j in range(k):
        for f in range(n_columns):
            moved[j, f] = means[j, f] + sums[j, f] / max(counts[j], _LEAST_COUNT)
        for g in range(height):
            for f in range(n_columns):
                shift = sums[j, f if height == 1 else g] / max(counts[j], _LEAST_COUNT)
                matrices[j, g, f] = products[j, g, f] - sums[j, f] * shift
                pooled[g, f] += matrices[j, g, f] / total
    log_peak = 0.0
    for j in range(k):
        count, matrix = max(counts[j], _LEAST_COUNT), matrices[j]
        if is_shared:
            copy_into(matrices[0] if j else pooled, matrix)
        else:
            lacking = max(rows_needed - count, 0)
            for g in range(height):
                for f in range(n_columns):
                    matrix[g, f] = (matrix[g, f] + lacking * pooled[g, f]) / (count + lacking)
        if j == 0 or not is_shared:
            log_peak = _whiten(matrix, floors, is_round) - n_columns / 2 * math.log(2 * math.pi)
        log_scales[j] = math.log(count / total) + log_peak
    return moved, log_scales, matrices


@kernel
def _whiten(covariance: Floats, floors: Floats, is_round: bool) -> float:
    """Raises it to the floors, makes it its inverse square root, and returns ln |determinant|."""
    n_columns, log_determinant = len(floors), 0.0
    if len(covariance) == 1:
        common = max(covariance.sum(), np.dot(floors, floors)) / n_columns
        for f in range(n_columns):
            variance = common if is_round else max(covariance[0, f], floors[f] ** 2)
            covariance[0, f] = 1 / math.sqrt(variance)
            log_determinant += math.log(covariance[0, f])
        return log_determinant
    for g in range(n_columns):
        for f in range(n_columns):
            covariance[g, f] = covariance[g, f] / floors[f] / floors[g]
    variances, axes = np.linalg.eigh(covariance)
    for g in range(n_columns):
        deviation = math.sqrt(max(variances[g], 1.0, variances[-1] / _MOST_CONDITION))
        for f in range(n_columns):
            covariance[g, f] = axes[f, g] / deviation / floors[f]
        log_determinant -= math.log(deviation * floors[g])
    return log_determinant
