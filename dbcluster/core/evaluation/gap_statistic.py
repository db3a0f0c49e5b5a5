"""The gap statistic (Tibshirani, Walther and Hastie 2001), on a small sample.

It is how far a clustering's log WSS lies below that of k-means on data without groups, which are
drawn uniformly from the box along the sample's principal axes.
"""

import math

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.algorithms.kmeans.quick_kmeans import quick_kmeans
from dbcluster.core.data.arrays import Floats, Labels
from dbcluster.core.data.sampling import shuffled_rows
from dbcluster.core.data.weights import sample_by_weight
from dbcluster.core.evaluation.flat_sample import flat_points
from dbcluster.core.evaluation.sums_of_squares import sums_about_means
from dbcluster.core.geometry.space import Space

_REFERENCES = 5
_LEAST_ROWS, _MOST_ROWS, _ROWS_PER_CLUSTER = 300, 1000, 10
_MOST_AXES = 32


class GapStatistic:
    """Compares clusterings with k-means on uniform data in the sample's principal box."""

    def __init__(self, space: Space, largest_k: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        size = min(max(_LEAST_ROWS, _ROWS_PER_CLUSTER * largest_k), _MOST_ROWS)
        if space.is_weighted:
            self._rows = np.repeat(*sample_by_weight(space.weights, size, rng))
            size = len(self._rows)
        else:
            self._rows = shuffled_rows(space.n_rows, size, rng)
        self._points = flat_points(space, self._rows)
        self.sample_size = size if size < space.n_rows else None

        # k-means divides a box along its longest sides, so the others only add their variance.
        sides = _principal_sides(self._points)
        self._rest = float((sides[_MOST_AXES:] ** 2).sum()) / 12
        sides = sides[:_MOST_AXES]
        self._boxes = (rng.random((_REFERENCES, len(self._rows), len(sides))) - 0.5) * sides
        self._seed = seed

    def of(self, labels: Labels, k: int) -> tuple[float, float] | tuple[None, None]:
        """The gap and its standard error, unless the sample has no spread left at this k."""
        if 2 * k > len(self._rows) or not self._points.any():
            return None, None
        drawn = np.unique(labels[self._rows], return_inverse=True)[1].astype(np.int32)
        found = float(sums_about_means(Space(self._points), Clustering(drawn)).within.sum())
        if not 0 < found < math.inf:
            return None, None
        rest = self._rest * (len(self._rows) - k)
        rng = np.random.default_rng([self._seed, k])
        logs = [math.log(quick_kmeans(box, k, 1, rng)[1] + rest) for box in self._boxes]
        error = float(np.std(logs)) * math.sqrt(1 + 1 / _REFERENCES)
        return float(np.mean(logs)) - math.log(found), error


def _principal_sides(points: Floats) -> Floats:
    """The range along each principal axis, longest first."""
    if points.shape[1] > len(points):
        squares, directions = np.linalg.eigh(points @ points.T)
        along = directions * np.sqrt(np.maximum(squares, 0))
    else:
        along = points @ np.linalg.eigh(points.T @ points)[1]
    return np.sort(np.ptp(along, axis=0))[::-1]
