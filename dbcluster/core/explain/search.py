"""Searches a weighted sample for each cluster's rule, one term at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.columns import Column
from dbcluster.core.explain.groups import Groups, edges
from dbcluster.core.explain.splits import (
    HIGHEST,
    HITS,
    LOWEST,
    MATCHED,
    best_categories,
    best_range,
)
from dbcluster.core.explain.terms import MAX_SPANS, MAX_TERMS, UNUSED, Terms
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_items, map_ranges

_SAMPLE_ROWS = 12_000
_LEAST_PER_GROUP, _MOST_PER_GROUP = 24, 1_000
_BINS = 64
_WORTH_A_TERM = 0.015  # share of the score
_CLUSTERS_PER_TASK = 4

# Each round revisits every term. The first favours coverage, as later terms can only add
# precision; the last keeps the columns, and settles the thresholds on the whole sample.
_OWN_BIASES = (3.0, 1.0, 1.0)  # times the cluster's size
_MATCHED_BIASES = (0.15, 0.0, 0.0)  # times the rows that the other terms match
_ROWS_SCANNED = (2_048, 8_192, 2**62)


class Sample(NamedTuple):
    """Rows group by group. The tables have a line per column."""

    values: Floats  # NaN where missing
    ranks: Ints  # among the distinct values
    order: Ints  # rows by value, the missing last
    ascending: Floats  # their values, with infinity for the missing
    n_categories: Ints  # 0 for a column that has an order
    weights: Floats  # how many rows each stands for
    starts: Ints


def draw_sample(columns: Sequence[Column], groups: Groups) -> Sample:
    """An equal share for each group, and more for one that holds much of the table."""
    equal = min(max(_SAMPLE_ROWS // groups.k, _LEAST_PER_GROUP), _MOST_PER_GROUP)
    by_size = groups.sizes * (_SAMPLE_ROWS // 2) // len(groups.of_row)
    counts = np.minimum(np.maximum(equal, by_size), groups.sample_sizes)
    rows = groups.sample(counts)

    values, ascending = np.empty((2, len(columns), len(rows)))
    order, ranks = np.zeros((2, len(columns), len(rows)), np.int64)

    def sort(f: int) -> None:
        found = columns[f].values[rows]
        values[f] = np.where(np.isfinite(found), found, np.nan)
        keys = np.where(np.isfinite(found), found, np.inf)
        order[f] = np.argsort(keys)
        ascending[f] = keys[order[f]]
        ranks[f, order[f, 1:]] = np.cumsum(ascending[f, 1:] != ascending[f, :-1])

    map_items(sort, range(len(columns)))
    n_categories = np.array([len(column.categories) for column in columns])
    weights = np.repeat(groups.sizes / np.maximum(counts, 1), counts)
    return Sample(values, ranks, order, ascending, n_categories, weights, edges(counts))


def search(sample: Sample, candidates: Ints) -> tuple[Terms, Floats]:
    """Each cluster's terms on its `candidates` columns, with the leeway of each span's ends."""
    shape = (len(candidates), MAX_TERMS)
    terms = Terms(np.full(shape, UNUSED), np.full((*shape, MAX_SPANS, 2), np.nan))
    leeway = np.zeros((*shape, 2, 2))

    def work(start: int, stop: int) -> None:
        for label in range(start, stop):
            own = terms.columns[label], terms.spans[label], leeway[label]
            _find_rule(sample, label, candidates[label], *own)

    map_ranges(work, len(candidates), _CLUSTERS_PER_TASK)
    return terms, leeway


@kernel
def _find_rule(
    sample: Sample, label: int, candidates: Ints, columns: Ints, spans: Floats, leeway: Floats
) -> None:
    first, stop = sample.starts[label], sample.starts[label + 1]
    size = (stop - first) * sample.weights[first]
    rows, weights = np.empty(len(sample.weights), np.int64), np.empty(len(sample.weights))
    trial_spans, trial_leeway = np.empty((MAX_SPANS, 2)), np.empty((2, 2))
    for visit in range(len(_ROWS_SCANNED) * MAX_TERMS):
        turn, t = divmod(visit, MAX_TERMS)
        is_last, held = turn == len(_ROWS_SCANNED) - 1, columns[t]
        if is_last and held == UNUSED:
            continue
        columns[t] = UNUSED
        n_own, n = _select(sample, first, stop, columns, spans, _ROWS_SCANNED[turn], rows, weights)
        matched = 0.0
        for i in range(n):
            matched += weights[i]
        bias = _OWN_BIASES[turn] * size + _MATCHED_BIASES[turn] * matched
        best = n_own * sample.weights[first] / (bias + matched) * (1 + _WORTH_A_TERM)
        if best >= size / (bias + size):
            continue
        for f in candidates:
            is_free = not is_last or f == held
            for other in columns:
                is_free &= other != f
            if not is_free:
                continue
            trial_spans[:] = np.nan
            if sample.n_categories[f]:
                tally = _tally_categories(sample, f, rows[:n], weights, n_own)
                score = best_categories(tally, bias, trial_spans)
            else:
                tally = _tally_bins(sample, f, rows[:n], weights, n_own)
                score = best_range(tally, bias, trial_spans, trial_leeway)
            if score > best * (1 + 1e-9):
                best, columns[t] = score, f
                _copy(trial_spans, spans[t])
                _copy(trial_leeway, leeway[t])


@kernel
def _copy(source: Floats, target: Floats) -> None:
    """Compiles in a fraction of the time that a slice assignment takes."""
    for i in range(len(source)):
        target[i, 0], target[i, 1] = source[i, 0], source[i, 1]


@kernel
def _select(
    sample: Sample,
    first: int,
    stop: int,
    columns: Ints,
    spans: Floats,
    most: int,
    rows: Ints,
    weights: Floats,
) -> tuple[int, int]:
    """Lists the rows that pass the terms, own rows first, scanning about `most` of the others."""
    values, order, all_weights = sample.values, sample.order, sample.weights
    n = 0
    for row in range(first, stop):
        rows[n], weights[n] = row, all_weights[row]
        n += 1
    n_own = n

    narrowest, low, high = 0, 0, len(all_weights)
    for t in range(MAX_TERMS):
        if columns[t] != UNUSED and np.isnan(spans[t, 1, 0]):
            ascending = sample.ascending[columns[t]]
            start = _count_below(ascending, spans[t, 0, 0])
            end = _count_below(ascending, np.nextafter(spans[t, 0, 1], np.inf))
            if end - start < high - low:
                narrowest, low, high = columns[t], start, end
    stride = 1 + (high - low) // most
    for i in range(low, high, stride):
        row = order[narrowest, i]
        if row < first or row >= stop:
            rows[n], weights[n] = row, all_weights[row] * stride
            n += 1

    for t in range(MAX_TERMS):
        if columns[t] != UNUSED:
            n_own, n = _keep_passing(values[columns[t]], spans[t], rows[:n], weights, n_own)
    return n_own, n


@kernel
def _keep_passing(
    values: Floats, spans: Floats, rows: Ints, weights: Floats, n_own: int
) -> tuple[int, int]:
    kept = kept_own = 0
    for i in range(len(rows)):
        value, passes = values[rows[i]], False
        for s in range(MAX_SPANS):
            passes |= (value >= spans[s, 0]) & (value <= spans[s, 1])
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
def _tally_bins(sample: Sample, f: int, rows: Ints, weights: Floats, n_own: int) -> Floats:
    """Bins of equal rank width over the cluster's own range, and one more on each side."""
    values, ranks = sample.values[f], sample.ranks[f]
    low, high = len(ranks), 0
    for i in range(n_own):
        if not np.isnan(values[rows[i]]):
            low, high = min(low, ranks[rows[i]]), max(high, ranks[rows[i]])
    width = max(high - low + 1, 1)
    n_bins = min(_BINS, width)
    per_rank = n_bins / width
    tally = np.empty((n_bins + 2, 4))
    for b in range(len(tally)):
        tally[b, HITS] = tally[b, MATCHED] = 0.0
        tally[b, LOWEST], tally[b, HIGHEST] = np.inf, -np.inf
    for i in range(len(rows)):
        value, rank = values[rows[i]], ranks[rows[i]] - low
        if not np.isnan(value):
            b = min(int(max(rank, 0) * per_rank + 1e-9), n_bins) + (rank >= 0)
            tally[b, HITS] += weights[i] if i < n_own else 0.0
            tally[b, MATCHED] += weights[i]
            tally[b, LOWEST] = min(tally[b, LOWEST], value)
            tally[b, HIGHEST] = max(tally[b, HIGHEST], value)
    return tally


@kernel
def _tally_categories(sample: Sample, f: int, rows: Ints, weights: Floats, n_own: int) -> Floats:
    values = sample.values[f]
    tally = np.zeros((sample.n_categories[f], 2))
    for i in range(len(rows)):
        value = values[rows[i]]
        if not np.isnan(value):
            tally[int(value), HITS] += weights[i] if i < n_own else 0.0
            tally[int(value), MATCHED] += weights[i]
    return tally
