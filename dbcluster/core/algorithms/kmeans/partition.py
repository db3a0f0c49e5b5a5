"""Centres with each row at its nearest, and Lloyd's step from one such state to the next."""

import numpy as np

from dbcluster.core.algorithms.kmeans.nearest import chunk_rows, middle, screening_table
from dbcluster.core.algorithms.kmeans.rows import Rows
from dbcluster.core.algorithms.kmeans.sums import (
    COUNT,
    SQUARES,
    add_travel,
    assign_chunk,
    squared_error,
)
from dbcluster.core.arrays import Floats, Ints
from dbcluster.threads import map_ranges

# Totals are summed afresh once they have been this many times the error that is read from them.
_MOST_CANCELLATION = 1e5


class Partition:
    """The rows must hold at least as many distinct points as there are centres."""

    def __init__(self, rows: Rows, centres: Floats) -> None:
        self.rows = rows
        self.centres = centres
        self.shift = np.inf  # the centres' summed squared move in the last step
        self.wcv = np.inf
        self._count_afresh()
        self.moved = len(rows.points)

    @property
    def counts(self) -> Floats:
        return self._totals[:, COUNT]

    def step(self) -> None:
        """Move each centre to its rows' mean, then each row to its nearest centre."""
        if not self.counts.all():
            self._hand_over(*self._rows_for_empty_clusters())
        self._move_to(self._means())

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
        offsets = self.counts @ (self._anchors - self._origin) + self._totals[:, :SQUARES].sum(0)
        mean = np.tile(self._origin + offsets / total, (len(self.centres), 1))
        return squared_error(self._totals, self._anchors, mean)[0] / (total * mean.shape[1])

    def _count_afresh(self) -> None:
        n_rows, (k, n_columns) = len(self.rows.points), self.centres.shape
        self.labels = np.full(n_rows, -1, np.int32)
        self._expiries = np.zeros(n_rows)
        self._travel = np.zeros(k)
        self._origin = middle(self.centres)
        self._anchors = self.centres.copy()
        self._totals = np.zeros((k, n_columns + 2))
        self._peak = 0.0
        self._assign()

    def _move_to(self, centres: Floats) -> None:
        self.shift = add_travel(self.centres, centres, self._travel)
        self.centres = centres
        self.moved = self._assign()
        if self._peak > _MOST_CANCELLATION * self.wcv:
            self._count_afresh()

    def _assign(self) -> int:
        points, _, weights = self.rows
        table, scale = screening_table(self.centres, self._origin)
        shared = self._travel, self.centres, self._origin, table, scale, self._anchors

        def assign(start: int, stop: int) -> tuple[int, Floats]:
            chunk, changes = slice(start, stop), np.zeros(self._totals.shape)
            per_row = points[chunk], weights[chunk], self.labels[chunk], self._expiries[chunk]
            return assign_chunk(*per_row, *shared, changes), changes

        moved = 0
        for n_moved, changes in map_ranges(assign, len(points), chunk_rows(*self.centres.shape)):
            if n_moved:
                moved += n_moved
                self._totals += changes
        self.wcv, squares = squared_error(self._totals, self._anchors, self.centres)
        self._peak = max(self._peak, squares)
        return moved

    def _means(self) -> Floats:
        means = self._anchors + self._totals[:, :SQUARES] / np.maximum(self._totals[:, COUNT:], 1)
        if not self.rows.spherical:
            return means
        # Rows that cancel out have no mean direction, so their centre stays.
        lengths = np.sqrt(np.einsum("ij,ij->i", means, means))[:, None]
        return np.divide(means, lengths, out=self.centres.copy(), where=lengths > 1e-12)

    def _rows_for_empty_clusters(self) -> tuple[Ints, Ints]:
        empty = np.flatnonzero(self.counts == 0)
        farthest_first = np.argsort(-self.rows.errors(self.centres, self.labels), kind="stable")
        return empty, self.rows.distinct(farthest_first, len(empty))

    def _hand_over(self, empty: Ints, far_rows: Ints) -> None:
        """Make each far row the only member of an empty cluster."""
        weights = self.rows.every_weight()
        for cluster, row in zip(empty, far_rows, strict=True):
            point, donor = self.rows.points[row], self.labels[row]
            gap = point - self._anchors[donor]
            self._totals[donor] -= weights[row] * np.append(gap, (gap @ gap, 1))
            self._anchors[cluster], self._totals[cluster] = point, 0
            self._totals[cluster, COUNT] = weights[row]
            self.labels[row], self._expiries[row] = cluster, 0
