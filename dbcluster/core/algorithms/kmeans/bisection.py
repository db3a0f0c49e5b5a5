"""A good cut of each cluster in two, and what it would gain.

A cluster's rows are projected on an axis and cut at the best threshold. The line between the two
sides' means is then the axis for another cut, as in a step of 2-means. The first axis is the
principal one, by power iteration. The second points at the row that lies farthest off it.
"""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.lloyd import Partition
from dbcluster.core.data.arrays import Floats, Ints, Singles
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.threads import map_ranges

_POWER_STEPS = 3
_CUTS = 2
_BINS = 32


class Splits(NamedTuple):
    gains: Floats  # the fall in squared error, by cluster
    halves: Floats  # (k, 2, columns): the two new centres


def best_splits(partition: Partition) -> Splits:
    """Each cluster's best cut, of those tried."""
    points, weights = partition.rows.points, partition.rows.every_weight()
    centres, (k, n_columns) = partition.cluster_means(), partition.centres.shape
    order = np.argsort(partition.labels.astype(np.uint16), kind="stable")
    edges = [0, *np.cumsum(np.bincount(partition.labels, minlength=k)).tolist()]
    unit = math.sqrt(max(partition.wcv, 1e-300))  # no offset is longer, so all fit in float32
    gains, halves = np.zeros(k), np.zeros((k, 2, n_columns))

    def split(start: int, stop: int) -> None:
        for j in range(start, stop):
            members = order[edges[j] : edges[j + 1]]
            gains[j] = _split(
                _offsets(points, members, centres[j], unit), weights[members], halves[j]
            )

    map_ranges(split, k, 1 + k * 2**17 // points.size)
    return Splits(gains * unit**2, halves * unit + centres[:, None])


@fast_kernel
def _offsets(points: Floats, members: Ints, centre: Floats, unit: float) -> Singles:
    offsets, scale = np.empty((len(members), len(centre)), np.float32), 1 / unit
    for i in range(len(members)):
        row = np.uint64(members[i])
        for f in range(len(centre)):
            offsets[i, f] = (points[row, f] - centre[f]) * scale
    return offsets


@fast_kernel
def _split(offsets: Singles, weights: Floats, halves: Floats) -> float:
    """Cut across the longest axis and across another; keep the better one's means and gain."""
    n_columns = offsets.shape[1]
    axis, means, projections = np.zeros(n_columns), np.zeros((2, n_columns)), np.zeros(len(offsets))
    best = 0.0
    for n_power_steps in (_POWER_STEPS, 0):
        _turn_to_farthest(offsets, axis)
        for _ in range(n_power_steps):
            _project(offsets, axis, projections)
            _power_step(offsets, weights, projections, axis)
        for _ in range(_CUTS):
            _project(offsets, axis, projections)
            gain = _side_means(
                offsets, weights, projections, _best_cut(projections, weights), means
            )
            for f in range(n_columns):
                axis[f] = means[1, f] - means[0, f]
                if gain > best:
                    halves[0, f], halves[1, f] = means[0, f], means[1, f]
            _normalise(axis)
            best = max(best, gain)
    return best


@fast_kernel
def _turn_to_farthest(offsets: Singles, axis: Floats) -> None:
    """Turn the axis by a right angle, towards the row farthest off it, to find small far groups."""
    farthest, most, its_projection = 0, -math.inf, 0.0
    for i in range(len(offsets)):
        squared = projection = 0.0
        for f in range(len(axis)):
            squared += offsets[i, f] * offsets[i, f]
            projection += offsets[i, f] * axis[f]
        if squared - projection * projection > most:
            farthest, most, its_projection = i, squared - projection * projection, projection
    for f in range(len(axis)):
        axis[f] = offsets[farthest, f] - its_projection * axis[f]
    _normalise(axis)


@fast_kernel
def _power_step(offsets: Singles, weights: Floats, projections: Floats, axis: Floats) -> None:
    """One step of power iteration."""
    for i in range(len(offsets)):
        pull = weights[i] * projections[i]
        for f in range(len(axis)):
            axis[f] = pull * offsets[i, f] + (axis[f] if i else 0.0)
    _normalise(axis)


@fast_kernel
def _normalise(axis: Floats) -> None:
    squared = 1e-300
    for f in range(len(axis)):
        squared += axis[f] * axis[f]
    for f in range(len(axis)):
        axis[f] /= math.sqrt(squared)


@fast_kernel
def _project(offsets: Singles, axis: Floats, projections: Floats) -> None:
    for i in range(len(offsets)):
        projection = 0.0
        for f in range(len(axis)):
            projection += offsets[i, f] * axis[f]
        projections[i] = projection


@fast_kernel
def _side_means(
    offsets: Singles, weights: Floats, projections: Floats, cut: float, means: Floats
) -> float:
    """Fill in the means on the two sides of the cut, and return what parting them gains."""
    for f in range(offsets.shape[1]):
        means[0, f] = means[1, f] = 0.0
    count = above = 0.0
    for i in range(len(offsets)):
        side, weight = np.uint32(projections[i] >= cut), weights[i]
        count += weight
        above += weight * side
        for f in range(offsets.shape[1]):
            means[side, f] += weight * offsets[i, f]
    squared = 0.0
    for f in range(offsets.shape[1]):
        means[0, f] /= max(count - above, 1.0)
        means[1, f] /= max(above, 1.0)
        squared += (means[0, f] - means[1, f]) ** 2
    return squared * above * (count - above) / count


@fast_kernel
def _best_cut(projections: Floats, weights: Floats) -> float:
    """The threshold, of evenly spaced ones, that most lowers the squared error along the axis."""
    low, high = math.inf, -math.inf
    for projection in projections:
        low, high = min(low, projection), max(high, projection)
    width = (high - low) / _BINS
    if not 0 < width < math.inf:
        return math.inf
    counts, sums = np.zeros(_BINS), np.zeros(_BINS)
    count = total = 0.0
    for i in range(len(projections)):
        bin_ = min(int((projections[i] - low) / width), _BINS - 1)
        counts[bin_] += weights[i]
        sums[bin_] += weights[i] * projections[i]
        count += weights[i]
        total += weights[i] * projections[i]
    cut, most = math.inf, -1.0
    left_count = left = 0.0
    for bin_ in range(_BINS - 1):
        left_count += counts[bin_]
        left += sums[bin_]
        gain = left * left / left_count + (total - left) ** 2 / (count - left_count)
        if gain > most:
            cut, most = low + (bin_ + 1) * width, gain
    return cut
