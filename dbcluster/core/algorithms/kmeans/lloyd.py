"""One step of Lloyd's algorithm, with Hamerly's bounds to skip most rows.

Hamerly (2010), "Making k-means even faster". A row's margin is how much nearer its own centre is
than any other. By the triangle inequality, a step lowers it by at most the shift of its own centre
plus the largest shift of any. While it stays above zero, the row's label cannot change.

Two things differ from the paper. Rather than lower every row's margin in each step, each cluster
adds up what its rows have lost in `total_shifts`, and a row's entry in `bounds` is its margin plus
that total when it was last measured. And with many centres, the few that shifted farthest are
measured against every row, so that they need not count as the largest shift.

Means and errors come from running totals, which only the rows that change cluster update. They
are taken from a reference point near each cluster, so an offset in the data costs no precision.
"""

import copy
import math

import numpy as np

from dbcluster.core.algorithms.kmeans.nearest_centre import (
    BLOCK_ROWS,
    Float32Centres,
    chunk_rows,
    column_medians,
    distance_bounds,
    float32_centres,
    nearest_in_block,
)
from dbcluster.core.algorithms.kmeans.weighted_rows import WeightedRows
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.geometry.space import squared_distance
from dbcluster.runtime.jit import fast_kernel, inline
from dbcluster.runtime.rowwise import chunk_results, zeros_beside

# The error is a difference of running totals. Once they have been this many times as large as it,
# too many digits cancel, and they are summed again.
_MOST_CANCELLATION = 1e5
# A cluster's totals are one row: the sum of x - reference, of |x - reference|^2, and the count.
SQUARES, COUNT = -2, -1
# Reading a row takes about as long as measuring it against this many centres.
_READ_COST = 64
NO_CENTRES = np.empty(0, np.int64)


class Partition:
    """Centres, (k, columns), with each row labelled by its nearest.

    The rows must hold at least k distinct points.
    """

    def __init__(self, rows: WeightedRows, centres: Floats) -> None:
        self.rows = rows
        self.centres = centres
        self.labels = zeros_beside(rows.points, dtype=np.int32)
        self._bounds = zeros_beside(rows.points)
        self.shift = np.inf  # the centres' summed squared move in the last step
        self.wcv = np.inf
        self.moved = 0  # rows that changed cluster in the last step
        self._recompute_totals()

    @property
    def counts(self) -> Floats:
        return self._totals[:, COUNT]

    def means(self) -> Floats:
        return self._references + self._totals[:, :SQUARES] / np.maximum(self._totals[:, COUNT:], 1)

    def cluster_means(self) -> Floats:
        """The points that the rows lie around. On a sphere, the centres are their directions."""
        return self.means() if self.rows.spherical else self.centres

    def with_centres(self, centres: Floats) -> "Partition":
        """A copy for other centres, which is quick when few of them differ."""
        other = copy.deepcopy(self, {id(self.rows): self.rows})
        other._move_to(self.rows.as_centres(centres, self.centres))
        return other

    def step(self) -> None:
        """Move each centre to its rows' mean, then each row to its nearest centre."""
        if has_empty := not self.counts.all():
            self._relocate(*self._rows_for_empty_clusters())
        centres = self.rows.as_centres(self.means(), self.centres)
        if has_empty or np.count_nonzero(centres != self.centres):
            self._move_to(centres)
        else:
            self.shift, self.moved = 0.0, 0

    def fill_empty_clusters(self) -> None:
        """Move centres that have no rows onto far rows. Each round lowers the error."""
        while not self.counts.all():
            empty, far_rows = self._rows_for_empty_clusters()
            centres = self.centres.copy()
            centres[empty] = self.rows.points[far_rows]
            self._move_to(centres)

    def mean_variance(self) -> float:
        """The columns' variances, averaged."""
        total = self.counts.sum()
        offsets = self.counts @ (self._references - self._origin) + self._totals[:, :SQUARES].sum(0)
        mean = (self._origin + offsets / total)[None].repeat(len(self.centres), axis=0)
        return squared_error(self._totals, self._references, mean)[0] / (total * mean.shape[1])

    def _recompute_totals(self) -> None:
        k, n_columns = self.centres.shape
        self._total_shifts = np.zeros(k)
        self._origin = column_medians(self.centres)
        self._references = self.centres.copy()
        self._totals = np.zeros((k, n_columns + 2))
        self._largest_squares = 0.0
        self._assign(NO_CENTRES, afresh=True)

    def _move_to(self, centres: Floats) -> None:
        moves = centres - self.centres
        squared_shifts = np.einsum("ij,ij->i", moves, moves)
        self.centres, self.shift = centres, squared_shifts.sum()
        shifts = np.sqrt(squared_shifts)
        far_shifted = far_shifted_centres(shifts, self.labels, self._bounds, self._total_shifts)
        self._total_shifts += shifts
        shifts[far_shifted] = 0
        self._total_shifts += shifts.max()
        self.moved = self._assign(far_shifted)
        if self._largest_squares > _MOST_CANCELLATION * self.wcv:
            self._recompute_totals()

    def _assign(self, far_shifted: Ints, afresh: bool = False) -> int:
        centres, total_shifts, references = self.centres, self._total_shifts, self._references
        centres32 = float32_centres(centres, self._origin)
        far_shifted32 = (
            float32_centres(centres[far_shifted], self._origin) if len(far_shifted) else None
        )

        def assign(
            points: Floats, weights: Floats, labels: Labels, bounds: Floats
        ) -> tuple[int, Floats | None]:
            if afresh:
                labels[:], bounds[:] = -1, 0
            state = points, labels, bounds, total_shifts
            if far_shifted32:
                tighten_bounds(*state, centres, far_shifted, far_shifted32)
            changes = np.zeros((len(centres), points.shape[1] + 2))
            moved = assign_chunk(*state, centres, centres32, weights, references, changes)
            return moved, changes if moved else None

        moved = 0
        for n_moved, changes in chunk_results(
            assign,
            self.rows.points,
            self.rows.weights,
            writes=[self.labels, self._bounds],
            size=chunk_rows(*centres.shape),
        ):
            if changes is not None:
                moved += n_moved
                self._totals += changes
        self.wcv, squares = squared_error(self._totals, self._references, self.centres)
        self._largest_squares = max(self._largest_squares, squares)
        return moved

    def _rows_for_empty_clusters(self) -> tuple[Ints, Ints]:
        empty = np.flatnonzero(self.counts == 0)
        return empty, self.rows.farthest(self.centres, self.labels, len(empty))

    def _relocate(self, empty: Ints, far_rows: Ints) -> None:
        """Make each far row the only member of an empty cluster."""
        weights = self.rows.take(far_rows).every_weight()
        for cluster, row, weight in zip(empty, far_rows, weights, strict=True):
            point, donor = self.rows.points[row], self.labels[row]
            offset = point - self._references[donor]
            self._totals[donor] -= weight * np.append(offset, (offset @ offset, 1))
            self._references[cluster], self._totals[cluster] = point, 0
            self._totals[cluster, COUNT] = weight
            self.labels[row], self._bounds[row] = cluster, 0


@fast_kernel
def assign_chunk(
    points: Floats,
    labels: Labels,
    bounds: Floats,
    total_shifts: Floats,
    centres: Floats,
    centres32: Float32Centres,
    weights: Floats,
    references: Floats,
    changes: Floats,
) -> int:
    """Relabel the rows, add the change in totals to `changes`, and count the rows that moved.

    A row whose bound still exceeds its cluster's total shift keeps its label, and is not read.
    A label of -1 is no cluster, and empty `weights` mean 1 each.
    """
    to_search = np.empty(BLOCK_ROWS, np.int64)
    moved = row = 0
    while row < len(points):
        n_to_search = 0
        while row < len(points) and n_to_search < BLOCK_ROWS:
            to_search[np.uint64(n_to_search)] = row
            n_to_search += not bounds[np.uint64(row)] > total_shifts[labels[np.uint64(row)]]
            row += 1
        if n_to_search == 0:
            break
        nearest, margins = nearest_in_block(points, to_search[:n_to_search], centres, centres32)
        for i in range(n_to_search):
            at, new = np.uint64(to_search[i]), np.uint32(nearest[i])
            old = labels[at]
            bounds[at] = (total_shifts[new] + margins[i]) * (1 - 1e-10)
            if new != old:
                weight = weights[at] if len(weights) else 1.0
                _add_row(points, at, weight, references, new, changes)
                if old >= 0:
                    _add_row(points, at, -weight, references, np.uint32(old), changes)
                labels[at] = new
                moved += 1
    return moved


@inline
def _add_row(
    points: Floats, row: np.uint64, weight: float, references: Floats, j: np.uint32, totals: Floats
) -> None:
    n_columns = points.shape[1]
    squared = 0.0
    for f in range(n_columns):
        offset = points[row, f] - references[j, f]
        totals[j, f] += weight * offset
        squared += offset * offset
    totals[j, n_columns] += weight * squared
    totals[j, n_columns + 1] += weight


@fast_kernel
def squared_error(totals: Floats, references: Floats, centres: Floats) -> tuple[float, float]:
    """The rows' summed squared distances to their clusters' centres, and to their references."""
    error = squares = 0.0
    for j in range(len(centres)):
        squares += totals[j, SQUARES]
        count = totals[j, COUNT]
        for f in range(centres.shape[1]):
            offset = centres[j, f] - references[j, f]
            error += offset * (count * offset - 2 * totals[j, f])
    return error + squares, squares


def far_shifted_centres(
    shifts: Floats, labels: Labels, bounds: Floats, total_shifts: Floats
) -> Ints:
    """The centres, if any, that it pays to measure against every row.

    Leaving them out of the largest shift spares rows a search among all centres. The saving is
    estimated on a sample of rows, for 17 counts of the centres that shifted farthest.
    """
    k = len(shifts)
    if k <= 2 * _READ_COST:
        return NO_CENTRES
    sample = slice(None, None, len(labels) // 256 + 1)
    margins = np.maximum(bounds[sample] - total_shifts[labels[sample]], 1e-300)
    longest_first = np.argsort(-shifts, kind="stable")
    sizes = np.linspace(0, k // 2, 17, dtype=np.int64)
    decrease = shifts[labels[sample]] + shifts[longest_first[sizes], None]
    shares_searched = (np.minimum(decrease, margins) / margins).mean(axis=1)
    costs = shares_searched * (_READ_COST + k) + np.where(sizes > 0, _READ_COST + sizes, 0)
    return longest_first[: sizes[np.argmin(costs)]]


@fast_kernel
def tighten_bounds(
    points: Floats,
    labels: Labels,
    bounds: Floats,
    total_shifts: Floats,
    centres: Floats,
    far_shifted: Ints,
    centres32: Float32Centres,
) -> None:
    """Lower each row's bound to its margin over the `far_shifted` centres, held in `centres32`."""
    rows = np.empty(BLOCK_ROWS, np.int64)
    for start in range(0, len(points), BLOCK_ROWS):
        size = min(BLOCK_ROWS, len(points) - start)
        for i in range(size):
            rows[i] = start + i
        _, row_terms, nearest, lowest, second, _ = distance_bounds(points, rows[:size], centres32)
        for i in range(size):
            row = np.uint64(start + i)
            label = np.uint32(labels[row])
            own = squared_distance(points, row, centres, label)
            other = row_terms[i] + (second[i] if far_shifted[nearest[i]] == label else lowest[i])
            margin = math.sqrt(other) * centres32.unit - math.sqrt(own) if other > 0 else 0.0
            bounds[row] = min(bounds[row], (total_shifts[label] + margin) * (1 - 1e-10))
