"""Labels by squared distance plus a price for each cluster, which is a power diagram.

The best labels within any bounds on the sizes are those of some prices (Aurenhammer, Hoffmann and
Aronov, 1998): a crowded cluster is dear, and one that needs rows is cheap.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from dbcluster.core.algorithms.kmeans.nearest_centre import chunk_rows
from dbcluster.core.algorithms.labellers import Labeller
from dbcluster.core.data.arrays import NOISE, Bools, Floats, Labels
from dbcluster.core.geometry.space import Space, squared_distances
from dbcluster.runtime.jit import ZERO, kernel
from dbcluster.runtime.rowwise import per_row


@dataclass(frozen=True)
class CheapestCentre(Labeller, rule="cheapest_centre"):
    """An anchor is a centre and then its price, which is not negative. The later wins a tie."""

    n_columns: int = 0

    @classmethod
    def of(cls, centres: Floats, prices: Floats) -> "CheapestCentre":
        anchors = np.column_stack([centres, prices - prices.min()])
        return cls(anchors, np.arange(len(centres), dtype=np.int32), n_columns=centres.shape[1])

    @property
    def n_dimensions(self) -> int:
        return self.n_columns

    def label(self, space: Space) -> Labels:
        if len(self.labels) == 0:  # forget() can remove every anchor
            return np.full(space.n_rows, NOISE, np.int32)
        columns, prices, names = (
            self.anchors[:, :-1].T.copy(),
            self.anchors[:, -1].copy(),
            self.labels,
        )

        def label(points: Floats) -> Labels:
            return names[_cheapest(np.ascontiguousarray(points), columns, prices)]

        return per_row(label, space.points, dtype=np.int32, size=chunk_rows(*self.anchors.shape))

    def on_dimensions(self, kept: Bools | slice) -> Labeller:
        centres = self.anchors[:, :-1][:, kept]
        anchors = np.column_stack([centres, self.anchors[:, -1]])
        return replace(self, anchors=anchors, n_columns=centres.shape[1])


@kernel
def _cheapest(points: Floats, columns: Floats, prices: Floats) -> Labels:
    labels, squares = np.empty(len(points), np.int32), np.empty(len(prices))
    for row in range(len(points)):
        squared_distances(points[row], columns, ZERO, squares)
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
