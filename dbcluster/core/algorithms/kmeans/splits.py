"""What cutting each cluster in two would gain."""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.partition import Partition
from dbcluster.core.data.arrays import Floats, Ints, Singles
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.threads import map_ranges

_POWER_STEPS = 3
_CUTS = 2
_BINS = 32


class Splits(NamedTuple):
    gains: Floats  # the fall in squared error, by cluster
    halves: Floats  # cluster, side, column: the two new centres


def best_splits(partition: Partition) -> Splits:
    """Each cluster's best cut, of those tried."""
    points, weights = partition.rows.points, partition.rows.every_weight()
    centres, (k, n_columns) = partition.priced_centres(), partition.centres.shape
    order = np.argsort(partition.labels.astype(np.uint16), kind="stable")
    edges = [0, *np.cumsum(np.bincount(partition.labels, minlength=k)).tolist()]
    unit = math.sqrt(max(partition.wcv, 1e-300))  # no gap is longer, so all fit in float32
    gains, halves = np.zeros(k), np.zeros((k, 2, n_columns))

    def split(start: int, stop: int) -> None:
        for j in range(start, stop):
            members = order[edges[j] : edges[j + 1]]
            gains[j] = _split(_gaps(points, members, centres[j], unit), weights[members], halves[j])

    map_ranges(split, k, 1 + k * 2**17 // points.size)
    return Splits(gains * unit**2, halves * unit + centres[:, None])


@fast_kernel
def _gaps(points: Floats, members: Ints, centre: Floats, unit: float) -> Singles:
    gaps, scale = np.empty((len(members), len(centre)), np.float32), 1 / unit
    for i in range(len(members)):
        row = np.uint64(members[i])
        for f in range(len(centre)):
            gaps[i, f] = (points[row, f] - centre[f]) * scale
    return gaps


@fast_kernel
def _split(gaps: Singles, weights: Floats, halves: Floats) -> float:
    """Cut across the longest axis and across another; keep the better one's means and gain."""
    n_columns = gaps.shape[1]
    axis, means, places = np.zeros(n_columns), np.zeros((2, n_columns)), np.zeros(len(gaps))
    best = 0.0
    for n_power_steps in (_POWER_STEPS, 0):
        _turn_to_farthest(gaps, axis)
        for _ in range(n_power_steps):
            _project(gaps, axis, places)
            _turn_to_spread(gaps, weights, places, axis)
        for _ in range(_CUTS):
            _project(gaps, axis, places)
            gain = _side_means(gaps, weights, places, _best_cut(places, weights), means)
            for f in range(n_columns):
                axis[f] = means[1, f] - means[0, f]
                if gain > best:
                    halves[0, f], halves[1, f] = means[0, f], means[1, f]
            _normalise(axis)
            best = max(best, gain)
    return best


@fast_kernel
def _turn_to_farthest(gaps: Singles, axis: Floats) -> None:
    """Point at right angles to the row farthest off the axis, so a small far group is found."""
    farthest, most, its_place = 0, -math.inf, 0.0
    for i in range(len(gaps)):
        squared = place = 0.0
        for f in range(len(axis)):
            squared += gaps[i, f] * gaps[i, f]
            place += gaps[i, f] * axis[f]
        if squared - place * place > most:
            farthest, most, its_place = i, squared - place * place, place
    for f in range(len(axis)):
        axis[f] = gaps[farthest, f] - its_place * axis[f]
    _normalise(axis)


@fast_kernel
def _turn_to_spread(gaps: Singles, weights: Floats, places: Floats, axis: Floats) -> None:
    """One step of power iteration."""
    for i in range(len(gaps)):
        pull = weights[i] * places[i]
        for f in range(len(axis)):
            axis[f] = pull * gaps[i, f] + (axis[f] if i else 0.0)
    _normalise(axis)


@fast_kernel
def _normalise(axis: Floats) -> None:
    squared = 1e-300
    for f in range(len(axis)):
        squared += axis[f] * axis[f]
    for f in range(len(axis)):
        axis[f] /= math.sqrt(squared)


@fast_kernel
def _project(gaps: Singles, axis: Floats, places: Floats) -> None:
    for i in range(len(gaps)):
        place = 0.0
        for f in range(len(axis)):
            place += gaps[i, f] * axis[f]
        places[i] = place


@fast_kernel
def _side_means(gaps: Singles, weights: Floats, places: Floats, cut: float, means: Floats) -> float:
    """Fill in the means on the two sides of the cut, and return what parting them gains."""
    for f in range(gaps.shape[1]):
        means[0, f] = means[1, f] = 0.0
    count = above = 0.0
    for i in range(len(gaps)):
        side, weight = np.uint32(places[i] >= cut), weights[i]
        count += weight
        above += weight * side
        for f in range(gaps.shape[1]):
            means[side, f] += weight * gaps[i, f]
    squared = 0.0
    for f in range(gaps.shape[1]):
        means[0, f] /= max(count - above, 1.0)
        means[1, f] /= max(above, 1.0)
        squared += (means[0, f] - means[1, f]) ** 2
    return squared * above * (count - above) / count


@fast_kernel
def _best_cut(places: Floats, weights: Floats) -> float:
    """The threshold, of evenly spaced ones, that takes most off the places' squared error."""
    low, high = math.inf, -math.inf
    for place in places:
        low, high = min(low, place), max(high, place)
    width = (high - low) / _BINS
    if not 0 < width < math.inf:
        return math.inf
    counts, sums = np.zeros(_BINS), np.zeros(_BINS)
    count = total = 0.0
    for i in range(len(places)):
        slot = min(int((places[i] - low) / width), _BINS - 1)
        counts[slot] += weights[i]
        sums[slot] += weights[i] * places[i]
        count += weights[i]
        total += weights[i] * places[i]
    cut, most = math.inf, -1.0
    left_count = left = 0.0
    for slot in range(_BINS - 1):
        left_count += counts[slot]
        left += sums[slot]
        gain = left * left / left_count + (total - left) ** 2 / (count - left_count)
        if gain > most:
            cut, most = low + (slot + 1) * width, gain
    return cut
