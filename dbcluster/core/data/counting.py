"""Counts of rows by label, with no temporary array as long as the rows."""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.columns import Column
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


def category_counts(column: Column) -> Ints:
    """How many rows have each of the column's categories."""
    size = len(column.categories)

    def count(codes: Floats) -> Ints:
        return np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=size)

    return sum(chunk_results(count, column.values), np.zeros(size, np.int64))


def count_pairs(labels: Labels, codes: Floats | Labels) -> tuple[Ints, Ints, Ints]:
    """Each distinct label and code in order, and how often they meet. A NaN code is left out."""

    def count(first: Labels, second: Floats) -> tuple[Ints, Ints]:
        if np.isnan(second).any():
            first, second = first[~np.isnan(second)], second[~np.isnan(second)]
        rows, columns = first.astype(np.int64) + 1, second.astype(np.int64) + 1
        width = int(columns.max(initial=0)) + 1
        cells, counts = _tally(rows * width + columns)
        return cells // width << 32 | cells % width, counts

    found: list[tuple[Ints, Ints]] = []
    for result in chunk_results(count, labels, codes):
        found.append(result)
        if len(found) == 64:
            found = [_merged(found)]
    cells, counts = _merged(found)
    return (cells >> 32) - 1, (cells & 0xFFFFFFFF) - 1, counts


def _tally(cells: Ints) -> tuple[Ints, Ints]:
    if cells.max(initial=0) > CHUNK_ROWS:
        return np.unique(cells, return_counts=True)
    counts = np.bincount(cells)
    return np.flatnonzero(counts), counts[counts > 0]


def _merged(found: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    cells, counts = map(np.concatenate, zip(*found, strict=True))
    distinct, places = np.unique(cells, return_inverse=True)
    return distinct, np.bincount(places, counts, len(distinct)).astype(np.int64)
