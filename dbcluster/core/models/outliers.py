"""Which rows are outliers. The answer is stored with each label, so no view repeats the rule."""

import numpy as np

from dbcluster.core.data.arrays import NOISE, Bools, Floats, Labels
from dbcluster.core.data.weights import NO_WEIGHTS, above_zero
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import per_row

_REACH_DEVIATIONS = 4


def find_outliers(labels: Labels, distances: Floats, reaches: Floats) -> Bools:
    """Noise, and the rows beyond their cluster's reach. A reach of NaN has no limit."""
    limits = np.append(reaches, np.nan)

    def find(own: Labels, to_centre: Floats) -> Bools:
        return is_noise(own) | (to_centre > limits[own])

    return per_row(find, labels, distances, dtype=np.bool_)


def is_noise(labels: Labels) -> Bools:
    return np.equal(labels, NOISE)


def reaches(labels: Labels, distances: Floats, k: int, weights: Floats = NO_WEIGHTS) -> Floats:
    """By label, the distance from the centre beyond which a row is an outlier.

    It is the mean plus four deviations, of the cluster's rows or of all rows if that is more.
    """
    counts, sums, squares = _distance_sums(labels, distances, above_zero(weights), k)

    def reach(count: Floats, total: Floats, squared: Floats) -> Floats:
        mean = total / count
        return mean + _REACH_DEVIATIONS * np.sqrt(np.maximum(squared / count - mean**2, 0))

    overall = reach(counts.sum(), sums.sum(), squares.sum()) if k else 0.0
    return np.maximum(reach(counts, sums, squares), overall) * (1 + 1e-9)


@kernel
def _distance_sums(labels: Labels, distances: Floats, weights: Floats, k: int) -> Floats:
    sums = np.zeros((3, k))
    for row in range(len(labels)):
        if labels[row] >= 0:
            weight = weights[row] if len(weights) else 1.0
            sums[0, labels[row]] += weight
            sums[1, labels[row]] += weight * distances[row]
            sums[2, labels[row]] += weight * distances[row] ** 2
    return sums
