"""Labels by squared distance plus a price for each cluster, which is a power diagram.

The best labels within any bounds on the sizes are those of some prices (Aurenhammer, Hoffmann and
Aronov, 1998): a crowded cluster is dear, and one that needs rows is cheap.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from dbcluster.core.algorithms.kmeans.nearest_centre import chunk_rows
from dbcluster.core.algorithms.labellers import NO_ROW, Labeller
from dbcluster.core.data.arrays import NOISE, Bools, Floats, Ints, Labels
from dbcluster.core.geometry.space import Space, squared_distance, squared_distances
from dbcluster.runtime.jit import ZERO, kernel
from dbcluster.runtime.rowwise import per_row

_SAME_PLACE = 1e-12  # of a discount, as a squared distance; predict() has the same


@dataclass(frozen=True)
class CheapestCentre(Labeller, rule="cheapest_centre"):
    """An anchor is a centre, its price from 0, a discount, and the one place that gets that.

    Only exceptions have a discount: rows that a fit had to place against the prices, for their
    weights' sake. Each has an anchor of its own. The later anchor wins a tie.
    """

    n_columns: int = 0

    @classmethod
    def of(cls, centres: Floats, prices: Floats) -> "CheapestCentre":
        (k, n_columns), none = centres.shape, np.zeros_like(centres)
        anchors = np.column_stack([centres, prices - prices.min(), np.zeros(k), none])
        return cls(anchors, np.arange(k, dtype=np.int32), n_columns=n_columns)

    def with_exceptions(
        self, rows: Ints, points: Floats, labels: Labels, margin: float
    ) -> "CheapestCentre":
        """These rows, and whatever has just their `points`, get these labels by the `margin`."""
        if not len(rows):
            return self
        centres, prices, _, _ = self._parts()
        costs = cdist(points, centres, "sqeuclidean") + prices
        discounts = costs[np.arange(len(rows)), labels] - costs.min(axis=1) + margin
        added = np.column_stack([centres[labels], prices[labels], discounts, points])
        return replace(
            self,
            anchors=np.vstack([self.anchors, added]),
            labels=np.append(self.labels, labels),
            rows=np.append(np.full(len(centres), NO_ROW), rows),
        )

    @property
    def n_dimensions(self) -> int:
        return self.n_columns

    def label(self, space: Space) -> Labels:
        if len(self.labels) == 0:  # forget() can remove every anchor
            return np.full(space.n_rows, NOISE, np.int32)
        (centres, *rest), names = self._parts(), self.labels
        columns = centres.T.copy()

        def label(points: Floats) -> Labels:
            return names[_cheapest(np.ascontiguousarray(points), columns, *rest)]

        return per_row(label, space.points, dtype=np.int32, size=chunk_rows(*centres.shape))

    def on_dimensions(self, kept: Bools | slice) -> Labeller:
        centres, prices, discounts, places = self._parts()
        anchors = np.column_stack([centres[:, kept], prices, discounts, places[:, kept]])
        return replace(self, anchors=anchors, n_columns=centres[:, kept].shape[1])

    def _parts(self) -> list[Floats]:
        anchors, n = self.anchors, self.n_columns
        parts = anchors[:, :n], anchors[:, n], anchors[:, n + 1], anchors[:, n + 2 :]
        return [each.copy() for each in parts]


@kernel
def _cheapest(
    points: Floats, columns: Floats, prices: Floats, discounts: Floats, places: Floats
) -> Labels:
    labels, squares = np.empty(len(points), np.int32), np.empty(len(prices))
    exceptions = np.flatnonzero(discounts)
    for row in range(len(points)):
        squared_distances(points[row], columns, ZERO, squares)
        for j in exceptions:
            if squared_distance(points, row, places, j) <= _SAME_PLACE * discounts[j]:
                squares[j] -= discounts[j]
        labels[row] = cheapest_of(squares, prices)
    return labels


@kernel
def cheapest_of(squares: Floats, prices: Floats) -> int:
    best, least = 0, np.inf
    for j in range(len(squares)):
        if squares[j] + prices[j] <= least:
            best, least = j, squares[j] + prices[j]
    return best


def off_the_borders(
    points: Floats, labels: Labels, centres: Floats, prices: Floats, most: float
) -> Floats:
    """Prices that give the same labels with room to spare, and differ by at most `most`.

    The search for prices leaves rows exactly on a border, where rounding would decide. Lowering
    each price by the shortest path of slacks from one cluster keeps every label, and clears the
    borders into that cluster. The mean of those over all clusters clears them all, but for ties.
    """
    slacks = _least_slacks(points, labels, centres.T.copy(), prices)
    tight = np.nonzero(slacks < most)
    graph = csr_array((slacks[tight] + np.finfo(float).tiny, tight), shape=slacks.shape)
    return prices - np.minimum(dijkstra(graph, limit=most), most).mean(axis=0)


@kernel
def _least_slacks(points: Floats, labels: Labels, columns: Floats, prices: Floats) -> Floats:
    """By two clusters, the least by which the second is dearer for a row that the first suits."""
    slacks, squares = np.full((len(prices), len(prices)), np.inf), np.empty(len(prices))
    for row in range(len(points)):
        squared_distances(points[row], columns, ZERO, squares)
        own = labels[row]
        paid = squares[own] + prices[own]
        best = cheapest_of(squares, prices)
        if paid - (squares[best] + prices[best]) <= 1e-9 * (squares[own] + abs(prices[own])):
            for j in range(len(prices)):
                slacks[own, j] = min(slacks[own, j], max(squares[j] + prices[j] - paid, 0.0))
    return slacks
