"""What cutting each cluster in two would gain."""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.partition import Partition
from dbcluster.core.arrays import Floats
from dbcluster.jit import fast_kernel
from dbcluster.threads import map_ranges

_POWER_STEPS = 3
_BINS = 32


class Splits(NamedTuple):
    gains: Floats  # the fall in squared error, by cluster
    halves: Floats  # cluster, side, column: the two new centres


def best_splits(partition: Partition) -> Splits:
    """Each cluster's best cut across its longest axis."""
    points, weights = partition.rows.points, partition.rows.every_weight()
    k, n_columns = partition.centres.shape
    order = np.argsort(partition.labels.astype(np.uint16), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(partition.labels, minlength=k))[:-1])
    gains, halves = np.zeros(k), np.zeros((k, 2, n_columns))

    def split(start: int, stop: int) -> None:
        for j in range(start, stop):
            gaps = points.take(members[j], axis=0) - partition.centres[j]
            gains[j] = _split(gaps, weights[members[j]], halves[j])

    map_ranges(split, k, 1 + k * 2**17 // points.size)
    return Splits(gains, halves + partition.centres[:, None])


@fast_kernel
def _split(gaps: Floats, weights: Floats, halves: Floats) -> float:
    """Add the two sides' means to `halves`, and return the gain."""
    places = np.empty(len(gaps))
    _project_on_longest_axis(gaps, weights, places)
    cut = _best_cut(places, weights)
    counts = np.zeros(2)
    for i in range(len(gaps)):
        side = np.uint32(places[i] >= cut)
        counts[side] += weights[i]
        for f in range(gaps.shape[1]):
            halves[side, f] += weights[i] * gaps[i, f]
    if counts[0] == 0 or counts[1] == 0:
        return 0.0
    squared = 0.0
    for f in range(gaps.shape[1]):
        halves[0, f] /= counts[0]
        halves[1, f] /= counts[1]
        squared += (halves[0, f] - halves[1, f]) ** 2
    return squared * counts[0] * counts[1] / (counts[0] + counts[1])


@fast_kernel
def _project_on_longest_axis(gaps: Floats, weights: Floats, places: Floats) -> None:
    """Power iteration from the farthest row, which also finds a small group far from the rest."""
    n_rows, n_columns = gaps.shape
    farthest, most = 0, 0.0
    for i in range(n_rows):
        squared = 0.0
        for f in range(n_columns):
            squared += gaps[i, f] * gaps[i, f]
        if squared > most:
            farthest, most = i, squared
    axis, pull = np.zeros(n_columns), np.zeros(n_columns)
    for f in range(n_columns if n_rows else 0):
        pull[f] = gaps[farthest, f]
    for _ in range(_POWER_STEPS + 1):
        size = 1e-300
        for f in range(n_columns):
            size += abs(pull[f])
        for f in range(n_columns):
            axis[f], pull[f] = pull[f] / size, 0.0
        for i in range(n_rows):
            place = 0.0
            for f in range(n_columns):
                place += gaps[i, f] * axis[f]
            places[i] = place
            for f in range(n_columns):
                pull[f] += weights[i] * place * gaps[i, f]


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
