"""Centres with each row at its nearest, and Lloyd's step from one such state to the next."""

import copy

import numpy as np

from dbcluster.core.algorithms.kmeans.movers import NO_MOVERS, far_movers, shorten_expiries
from dbcluster.core.algorithms.kmeans.nearest import chunk_rows
from dbcluster.core.algorithms.kmeans.rows import Rows
from dbcluster.core.algorithms.kmeans.screen import middle, screen_for
from dbcluster.core.algorithms.kmeans.sums import COUNT, SQUARES, assign_chunk, squared_error
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.runtime.rowwise import chunk_results, zeros_beside

# Totals are summed afresh once they have been this many times the error that is read from them.
_MOST_CANCELLATION = 1e5


class Partition:
    """The rows must hold at least as many distinct points as there are centres."""

    def __init__(self, rows: Rows, centres: Floats) -> None:
        self.rows = rows
        self.centres = centres
        self.labels = zeros_beside(rows.points, dtype=np.int32)
        self._expiries = zeros_beside(rows.points)
        self.shift = np.inf  # the centres' summed squared move in the last step
        self.wcv = np.inf
        self.moved = 0  # rows that changed cluster in the last step
        self._count_afresh()

    @property
    def counts(self) -> Floats:
        return self._totals[:, COUNT]

    def means(self) -> Floats:
        return self._anchors + self._totals[:, :SQUARES] / np.maximum(self._totals[:, COUNT:], 1)

    def priced_centres(self) -> Floats:
        """What merges and cuts are priced by. On a sphere, the rows lie around their mean."""
        return self.means() if self.rows.spherical else self.centres

    def with_centres(self, centres: Floats) -> "Partition":
        """A copy for other centres, which is quick when few of them differ."""
        other = copy.deepcopy(self, {id(self.rows): self.rows})
        other._move_to(self._as_centres(centres))
        return other

    def step(self) -> None:
        """Move each centre to its rows' mean, then each row to its nearest centre."""
        if not self.counts.all():
            self._hand_over(*self._rows_for_empty_clusters())
        self._move_to(self._as_centres(self.means()))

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
        k, n_columns = self.centres.shape
        self._travel = np.zeros(k)
        self._origin = middle(self.centres)
        self._anchors = self.centres.copy()
        self._totals = np.zeros((k, n_columns + 2))
        self._peak = 0.0
        self._assign(NO_MOVERS, afresh=True)

    def _move_to(self, centres: Floats) -> None:
        moves = centres - self.centres
        squared_steps = np.einsum("ij,ij->i", moves, moves)
        self.centres, self.shift = centres, squared_steps.sum()
        steps = np.sqrt(squared_steps)
        movers = far_movers(steps, self.labels, self._expiries, self._travel)
        # A row's margin shrinks by at most its own centre's step plus any other's.
        self._travel += steps
        steps[movers] = 0
        self._travel += steps.max()
        self.moved = self._assign(movers)
        if self._peak > _MOST_CANCELLATION * self.wcv:
            self._count_afresh()

    def _assign(self, movers: Ints, afresh: bool = False) -> int:
        centres, travel, anchors = self.centres, self._travel, self._anchors
        screen = screen_for(centres, self._origin)
        movers_screen = screen_for(centres[movers], self._origin) if len(movers) else None

        def assign(
            points: Floats, weights: Floats, labels: Labels, expiries: Floats
        ) -> tuple[int, Floats | None]:
            if afresh:
                labels[:], expiries[:] = -1, 0
            state = points, labels, expiries, travel
            if movers_screen:
                shorten_expiries(*state, centres, movers, movers_screen)
            changes = np.zeros((len(centres), points.shape[1] + 2))
            moved = assign_chunk(*state, centres, screen, weights, anchors, changes)
            return moved, changes if moved else None

        moved = 0
        for n_moved, changes in chunk_results(
            assign,
            self.rows.points,
            self.rows.weights,
            writes=[self.labels, self._expiries],
            size=chunk_rows(*centres.shape),
        ):
            if changes is not None:
                moved += n_moved
                self._totals += changes
        self.wcv, squares = squared_error(self._totals, self._anchors, self.centres)
        self._peak = max(self._peak, squares)
        return moved

    def _as_centres(self, means: Floats) -> Floats:
        if not self.rows.spherical:
            return means
        # Rows that cancel out have no mean direction, so their centre stays.
        lengths = np.sqrt(np.einsum("ij,ij->i", means, means))[:, None]
        return np.divide(means, lengths, out=self.centres.copy(), where=lengths > 1e-12)

    def _rows_for_empty_clusters(self) -> tuple[Ints, Ints]:
        empty = np.flatnonzero(self.counts == 0)
        return empty, self.rows.farthest(self.centres, self.labels, len(empty))

    def _hand_over(self, empty: Ints, far_rows: Ints) -> None:
        """Make each far row the only member of an empty cluster."""
        weights = self.rows.take(far_rows).every_weight()
        for cluster, row, weight in zip(empty, far_rows, weights, strict=True):
            point, donor = self.rows.points[row], self.labels[row]
            gap = point - self._anchors[donor]
            self._totals[donor] -= weight * np.append(gap, (gap @ gap, 1))
            self._anchors[cluster], self._totals[cluster] = point, 0
            self._totals[cluster, COUNT] = weight
            self.labels[row], self._expiries[row] = cluster, 0
