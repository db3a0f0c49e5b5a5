"""Judges clusters of any shape by the links between near neighbours that they cut.

A border through a thin region cuts few links. The measure is the normalised cut (Shi and Malik,
2000): the sum over clusters of the share of their links that leave them. A link weighs less the
longer it is for its surroundings (Zelnik-Manor and Perona, 2004).
"""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.weights import with_mean_of_one
from dbcluster.core.geometry.neighbours.kdtree import build_index
from dbcluster.core.geometry.neighbours.nearest import k_nearest_rows
from dbcluster.core.geometry.resolution import dequantised
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import kernel

_LINKS, _SCALE_RANK = 15, 6
_TINY = 1e-300
_NEGLIGIBLE = 0.002  # of a cluster's links


class NeighbourGraph:
    def __init__(self, space: Space, seed: int) -> None:
        # The empty space between two values of a count or a flag is no thin region.
        space = dequantised(space, np.random.default_rng(seed))
        n_nearest = min(1 + _LINKS, space.n_rows)  # each row is among its own nearest
        self._neighbours, distances = k_nearest_rows(build_index(space), space.points, n_nearest)
        distances = distances / (distances.max() or 1.0)
        scales = np.sort(distances)[:, min(_SCALE_RANK, max(1, space.n_rows // 10), n_nearest - 1)]
        self._links = 1.0 * (self._neighbours != np.arange(space.n_rows)[:, None])
        if space.is_weighted:  # each copy of a row has its links
            self._links *= with_mean_of_one(space.weights)[:, None]
        products = scales[:, None] * scales[self._neighbours] + _TINY
        self._weights = self._links * np.exp(-(distances**2) / products)
        # Added to both sides of a ratio, so that a stray row or two decide nothing.
        self.negligible = max(_NEGLIGIBLE, 1 / space.n_rows)

    def normalised_cut(self, labels: Labels, *, weighted: bool) -> float:
        """Weights show narrow gaps, which tells methods apart. Plain counts are steadier over k."""
        weights = self._weights if weighted else self._links
        cut, whole = _link_sums(self._neighbours, weights, labels)
        return float(((cut + _TINY) / (whole + _TINY)).sum())

    def jumps(self, cuts: Floats) -> Floats:
        """By k, how many times more the next border would cut than the dearest one so far.

        `cuts[k]` is the least normalised cut found with k clusters. Where there are k natural
        groups, k - 1 borders are cheap, and the next must go through a group.
        """
        least = np.minimum.accumulate(cuts[::-1])[::-1]  # merging two clusters never cuts more
        borders = np.diff(least[np.isfinite(least)]) + self.negligible
        # One dear border among cheap ones only shows that no method found the best cut there.
        following = np.minimum(borders, (borders + np.append(borders[1:], np.inf)) / 2)
        jumps = np.zeros(len(cuts))
        jumps[2 : len(borders)] = following[2:] / np.maximum.accumulate(borders)[1:-1]
        return jumps


@kernel
def _link_sums(neighbours: Ints, weights: Floats, labels: Labels) -> Floats:
    """By cluster, the weight of its links that are cut, and of all its links."""
    sums = np.zeros((2, labels.max() + 1))
    for row in range(len(labels)):
        for j in range(neighbours.shape[1]):
            own, other, weight = labels[row], labels[neighbours[row, j]], weights[row, j]
            for end in (own, other):
                sums[0, end] += weight * (own != other)
                sums[1, end] += weight
    return sums
