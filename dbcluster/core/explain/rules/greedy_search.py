"""Greedy search for each cluster's rule, by coordinate ascent on the F1 score.

Each step takes one predicate out of the rule, lists the sampled rows that pass the others, and
puts back the best predicate on any free column (`best_predicate`), or none if it gains too little.
"""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.explain.rules.best_predicate import (
    HIGHEST,
    HITS,
    LOWEST,
    MATCHED,
    best_categories,
    best_range,
)
from dbcluster.core.explain.rules.predicates import (
    MAX_INTERVALS,
    MAX_PREDICATES,
    UNUSED,
    Predicates,
)
from dbcluster.core.explain.weighted_sample import WeightedSample
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_ranges

_BINS = 64
_LEAST_GAIN = 0.015  # a predicate must raise the score by this share
_CLUSTERS_PER_TASK = 4

# Three rounds, each of which revisits every predicate. The first favours coverage (a larger `bias`
# in the score), because adding predicates can only lose coverage. The last keeps the chosen
# columns, and settles their thresholds on the whole sample.
_OWN_BIASES = (3.0, 1.0, 1.0)  # times the cluster's size
_MATCHED_BIASES = (0.15, 0.0, 0.0)  # times the rows that the other predicates match
_ROWS_SCANNED = (2_048, 8_192, 2**62)


def search_rules(sample: WeightedSample, candidates: Ints) -> tuple[Predicates, Floats]:
    """Each cluster's predicates on its `candidates` columns, and their slack.

    The slack has shape (k, predicates, 2 ends, 2): for each end of the interval, the two values
    between which it can move at next to no cost.
    """
    shape = (len(candidates), MAX_PREDICATES)
    predicates = Predicates(np.full(shape, UNUSED), np.full((*shape, MAX_INTERVALS, 2), np.nan))
    slack = np.zeros((*shape, 2, 2))

    def work(start: int, stop: int) -> None:
        for label in range(start, stop):
            own = predicates.columns[label], predicates.intervals[label], slack[label]
            _find_rule(sample, label, candidates[label], *own)

    map_ranges(work, len(candidates), _CLUSTERS_PER_TASK)
    return predicates, slack


@kernel
def _find_rule(
    sample: WeightedSample,
    label: int,
    candidates: Ints,
    columns: Ints,
    intervals: Floats,
    slack: Floats,
) -> None:
    first, stop = sample.starts[label], sample.starts[label + 1]
    size = (stop - first) * sample.weights[first]
    rows, weights = np.empty(len(sample.weights), np.int64), np.empty(len(sample.weights))
    trial_intervals, trial_slack = np.empty((MAX_INTERVALS, 2)), np.empty((2, 2))
    was_free = False
    for visit in range(len(_ROWS_SCANNED) * MAX_PREDICATES):
        turn, t = divmod(visit, MAX_PREDICATES)
        is_last, held = turn == len(_ROWS_SCANNED) - 1, columns[t]
        # After a place that stayed free, the next free one would get the same answer.
        if held == UNUSED and (is_last or (t > 0 and was_free and columns[t - 1] == UNUSED)):
            continue
        was_free = held == UNUSED
        columns[t] = UNUSED
        n_own, n = _select(
            sample, first, stop, columns, intervals, _ROWS_SCANNED[turn], rows, weights
        )
        matched = 0.0
        for i in range(n):
            matched += weights[i]
        bias = _OWN_BIASES[turn] * size + _MATCHED_BIASES[turn] * matched
        best = n_own * sample.weights[first] / (bias + matched) * (1 + _LEAST_GAIN)
        if best >= size / (bias + size):
            continue
        for f in candidates:
            is_free = not is_last or f == held
            for other in columns:
                is_free &= other != f
            if not is_free:
                continue
            trial_intervals[:] = np.nan
            if sample.n_categories[f]:
                histogram = _category_histogram(sample, f, rows[:n], weights, n_own)
                score = best_categories(histogram, bias, trial_intervals)
            else:
                histogram = _number_histogram(sample, f, rows[:n], weights, n_own)
                score = best_range(histogram, bias, trial_intervals, trial_slack)
            if score > best * (1 + 1e-9):
                best, columns[t] = score, f
                _copy(trial_intervals, intervals[t])
                _copy(trial_slack, slack[t])


@kernel
def _copy(source: Floats, target: Floats) -> None:
    """Compiles in a fraction of the time that a slice assignment takes."""
    for i in range(len(source)):
        target[i, 0], target[i, 1] = source[i, 0], source[i, 1]


@kernel
def _select(
    sample: WeightedSample,
    first: int,
    stop: int,
    columns: Ints,
    intervals: Floats,
    most: int,
    rows: Ints,
    weights: Floats,
) -> tuple[int, int]:
    """Lists the rows that pass the predicates, and returns the cluster's own count and the total.

    The cluster's own rows come first. Of the others, about `most` are scanned and weighted up.
    """
    values, order, all_weights = sample.values, sample.order, sample.weights
    n = 0
    for row in range(first, stop):
        rows[n], weights[n] = row, all_weights[row]
        n += 1
    n_own = n

    # Only rows within the most selective interval can pass, and they are adjacent in `order`.
    narrowest, low, high = 0, 0, len(all_weights)
    for t in range(MAX_PREDICATES):
        if columns[t] != UNUSED and np.isnan(intervals[t, 1, 0]):
            ascending = sample.ascending[columns[t]]
            start = _count_below(ascending, intervals[t, 0, 0])
            end = _count_below(ascending, np.nextafter(intervals[t, 0, 1], np.inf))
            if end - start < high - low:
                narrowest, low, high = columns[t], start, end
    stride = 1 + (high - low) // most
    for i in range(low, high, stride):
        row = order[narrowest, i]
        if row < first or row >= stop:
            rows[n], weights[n] = row, all_weights[row] * stride
            n += 1

    for t in range(MAX_PREDICATES):
        if columns[t] != UNUSED:
            n_own, n = _keep_passing(values[columns[t]], intervals[t], rows[:n], weights, n_own)
    return n_own, n


@kernel
def _keep_passing(
    values: Floats, intervals: Floats, rows: Ints, weights: Floats, n_own: int
) -> tuple[int, int]:
    kept = kept_own = 0
    for i in range(len(rows)):
        value, passes = values[rows[i]], False
        for s in range(MAX_INTERVALS):
            passes |= (value >= intervals[s, 0]) & (value <= intervals[s, 1])
        rows[kept], weights[kept] = rows[i], weights[i]
        kept += passes
        kept_own += passes & (i < n_own)
    return kept_own, kept


@kernel
def _count_below(ascending: Floats, value: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _number_histogram(
    sample: WeightedSample, f: int, rows: Ints, weights: Floats, n_own: int
) -> Floats:
    """Bins of equal rank width over the cluster's own range, and one more on each side."""
    values, ranks = sample.values[f], sample.ranks[f]
    low, high = len(ranks), 0
    for i in range(n_own):
        if not np.isnan(values[rows[i]]):
            low, high = min(low, ranks[rows[i]]), max(high, ranks[rows[i]])
    width = max(high - low + 1, 1)
    n_bins = min(_BINS, width)
    per_rank = n_bins / width
    histogram = np.empty((n_bins + 2, 4))
    for b in range(len(histogram)):
        histogram[b, HITS] = histogram[b, MATCHED] = 0.0
        histogram[b, LOWEST], histogram[b, HIGHEST] = np.inf, -np.inf
    for i in range(len(rows)):
        value, rank = values[rows[i]], ranks[rows[i]] - low
        if not np.isnan(value):
            b = min(int(max(rank, 0) * per_rank + 1e-9), n_bins) + (rank >= 0)
            histogram[b, HITS] += weights[i] if i < n_own else 0.0
            histogram[b, MATCHED] += weights[i]
            histogram[b, LOWEST] = min(histogram[b, LOWEST], value)
            histogram[b, HIGHEST] = max(histogram[b, HIGHEST], value)
    return histogram


@kernel
def _category_histogram(
    sample: WeightedSample, f: int, rows: Ints, weights: Floats, n_own: int
) -> Floats:
    values = sample.values[f]
    histogram = np.zeros((sample.n_categories[f], 2))
    for i in range(len(rows)):
        value = values[rows[i]]
        if not np.isnan(value):
            histogram[int(value), HITS] += weights[i] if i < n_own else 0.0
            histogram[int(value), MATCHED] += weights[i]
    return histogram
