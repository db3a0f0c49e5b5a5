"""Counts of rows by label, with no temporary array as long as the rows."""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.data.weights import NO_WEIGHTS, take_weights
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import CHUNK_ROWS, chunk_results


@kernel
def first_rows_and_sizes(labels: Labels, k: int) -> tuple[Ints, Ints]:
    """Noise is left out, and an empty cluster's first row is 0."""
    firsts, sizes = np.zeros(k, np.int64), np.zeros(k, np.int64)
    for row in range(len(labels) - 1, -1, -1):
        if labels[row] >= 0:
            firsts[labels[row]] = row
            sizes[labels[row]] += 1
    return firsts, sizes


def cluster_sizes(labels: Labels) -> Ints:
    return first_rows_and_sizes(labels, int(labels.max(initial=-1)) + 1)[1]


def count_clusters(labels: Labels) -> int:
    """Those that have a row."""
    return int(np.count_nonzero(cluster_sizes(labels)))


def cluster_weights(labels: Labels, weights: Floats, k: int) -> Floats:
    """Each cluster's summed weight, which without weights is its size. Noise is left out."""
    if not len(weights):
        return first_rows_and_sizes(labels, k)[1].astype(np.float64)
    return _sum_by_label(labels, weights, k)


@kernel
def _sum_by_label(labels: Labels, values: Floats, k: int) -> Floats:
    sums = np.zeros(k)
    for row in range(len(labels)):
        if labels[row] >= 0:
            sums[labels[row]] += values[row]
    return sums


def category_weights(column: Column) -> Floats:
    """The summed weight of the rows that have each of the column's categories."""
    size = len(column.categories)

    def add_up(codes: Floats, weights: Floats) -> Floats:
        known = ~np.isnan(codes)
        found = np.bincount(codes[known].astype(np.int64), weights[known], size)
        return found.astype(np.float64)

    if not len(column.weights):
        return category_counts(column).astype(np.float64)
    return sum(chunk_results(add_up, column.values, column.weights), np.zeros(size))


def category_counts(column: Column) -> Ints:
    """How many rows have each of the column's categories."""
    size = len(column.categories)

    def count(codes: Floats) -> Ints:
        return np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=size)

    return sum(chunk_results(count, column.values), np.zeros(size, np.int64))


def count_pairs(labels: Labels, codes: Floats | Labels) -> tuple[Ints, Ints, Ints]:
    """Each distinct label and code in order, and how often they meet. A NaN code is left out."""
    first, second, counts = weigh_pairs(labels, codes, NO_WEIGHTS)
    return first, second, counts.astype(np.int64)


def weigh_pairs(
    labels: Labels, codes: Floats | Labels, weights: Floats
) -> tuple[Ints, Ints, Floats]:
    """As `count_pairs`, with the rows' summed weight. A pair of no weight is left out."""

    def count(first: Labels, second: Floats, own: Floats) -> tuple[Ints, Floats]:
        if np.isnan(second).any():
            known = ~np.isnan(second)
            first, second, own = first[known], second[known], take_weights(own, known)
        rows, columns = first.astype(np.int64) + 1, second.astype(np.int64) + 1
        width = int(columns.max(initial=0)) + 1
        cells, counts = _tally(rows * width + columns, own)
        return cells // width << 32 | cells % width, counts

    found: list[tuple[Ints, Floats]] = []
    for result in chunk_results(count, labels, codes, weights):
        found.append(result)
        if len(found) == 64:
            found = [_merged(found)]
    cells, counts = _merged(found)
    return (cells >> 32) - 1, (cells & 0xFFFFFFFF) - 1, counts


def _tally(cells: Ints, weights: Floats) -> tuple[Ints, Floats]:
    sums: Floats | Ints
    if cells.max(initial=0) <= CHUNK_ROWS:
        sums = np.bincount(cells, weights if len(weights) else None)
        distinct = np.arange(len(sums))
    elif len(weights):
        distinct, sums = _merged([(cells, weights)])
    else:
        distinct, sums = np.unique(cells, return_counts=True)
    return distinct[sums > 0], sums[sums > 0].astype(np.float64)


def _merged(found: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    cells, counts = map(np.concatenate, zip(*found, strict=True))
    distinct, places = np.unique(cells, return_inverse=True)
    return distinct, np.bincount(places, counts, len(distinct)).astype(np.float64)
