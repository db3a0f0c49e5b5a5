"""EM's E-step: the sums over the rows from which the next components are estimated."""

from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.weighted_rows import WeightedRows
from dbcluster.core.algorithms.mixture.gaussians import (
    BLOCK_ROWS,
    Gaussians,
    as_columns,
    chunk_size,
    posteriors_of,
)
from dbcluster.core.data.arrays import Floats
from dbcluster.runtime.jit import fast_kernel, kernel
from dbcluster.runtime.rowwise import chunk_results
from dbcluster.runtime.simd import DOUBLE_LANES, aligned_zeros, copy_into, load, multiply, store

# Up to this many columns, picking out a component's rows takes longer than adding up all rows.
_NARROW = 8
_LEAST_SHARE = 1e-7  # a row of lower posterior is not picked


class Statistics(NamedTuple):
    """Sums over the rows by component, weighted by the posteriors.

    They are of offsets from the components' means, so large values cost no precision.
    """

    counts: Floats  # (k)
    sums: Floats  # (k, columns)
    products: Floats  # (k, columns, columns), or only the diagonals: (k, 1, columns)
    wins: Floats  # (k): the rows for which each is the likeliest
    log_likelihood: Floats  # (1)


def expectation(rows: WeightedRows, gaussians: Gaussians, *, is_diagonal: bool) -> Statistics:
    k, n_columns = gaussians.means.shape
    shapes = k, (k, n_columns), (k, 1 if is_diagonal else n_columns, n_columns), k, 1

    def work(points: Floats, weights: Floats) -> Statistics:
        statistics = Statistics(*map(np.zeros, shapes))
        _add_rows(points, weights, gaussians, statistics)
        return statistics

    chunks = chunk_results(work, rows.points, rows.weights, size=chunk_size(len(rows.points)))
    total = next(chunks)
    for chunk in chunks:
        total = Statistics(*map(np.add, total, chunk))
    return total


@kernel
def _add_rows(points: Floats, weights: Floats, gaussians: Gaussians, totals: Statistics) -> None:
    """Empty `weights` mean 1 each."""
    for start in range(0, len(points), BLOCK_ROWS):
        block = points[start : start + BLOCK_ROWS]
        columns = as_columns(block)
        posteriors, best, log_densities = posteriors_of(columns, len(block), gaussians)
        row_weights = weights[start : start + BLOCK_ROWS] if len(weights) else np.ones(len(block))
        log_likelihood = 0.0
        for i in range(len(block)):
            totals.wins[np.uint32(best[i])] += 1
            log_likelihood += row_weights[i] * log_densities[i]
        totals.log_likelihood[0] += log_likelihood
        if block.shape[1] <= _NARROW:
            _add_by_columns(columns, row_weights, posteriors, gaussians.means, totals)
        else:
            _add_by_rows(block, row_weights, posteriors, gaussians.means, totals)


@fast_kernel
def _add_by_columns(
    columns: Floats, weights: Floats, posteriors: Floats, means: Floats, totals: Statistics
) -> None:
    """For narrow rows: each sum runs along the whole block."""
    counts, sums, products, _, _ = totals
    n_rows, is_diagonal = len(weights), products.shape[1] == 1
    offsets, shares = np.empty(columns.shape), np.empty(n_rows)
    for j in range(len(means)):
        count = 0.0
        for i in range(n_rows):
            shares[i] = posteriors[j, i] * weights[i]
            count += shares[i]
        counts[j] += count
        for f in range(len(columns) if count else 0):
            mean, first, second = means[j, f], 0.0, 0.0
            for i in range(n_rows):
                offsets[f, i] = offset = columns[f, i] - mean
                first += shares[i] * offset
                second += shares[i] * offset * offset
            sums[j, f] += first
            products[j, 0 if is_diagonal else f, f] += second
            for g in range(0 if is_diagonal else f):
                product = 0.0
                for i in range(n_rows):
                    product += shares[i] * offsets[f, i] * offsets[g, i]
                products[j, f, g] += product
                products[j, g, f] += product


@kernel
def _add_by_rows(
    block: Floats, weights: Floats, posteriors: Floats, means: Floats, totals: Statistics
) -> None:
    """For wide rows: each component adds up only the rows that may be its own."""
    counts, sums, products, _, _ = totals
    (n_rows, n_columns), height = block.shape, products.shape[1]
    members, shares = np.empty(n_rows, np.int64), np.empty(n_rows)
    rows, mean = aligned_zeros(n_rows, n_columns), aligned_zeros(1, n_columns)
    n_kept = 0 if height == 1 else n_rows  # only a matrix needs these two
    offsets, weighted = aligned_zeros(n_kept, n_columns), aligned_zeros(n_kept, n_columns)
    moments = aligned_zeros(1 + height, n_columns)  # a component's sums, then its products
    copy_into(block, rows)
    for j in range(len(means)):
        size = 0
        for i in range(n_rows):
            members[np.uint64(size)], shares[np.uint64(size)] = i, posteriors[j, i] * weights[i]
            size += posteriors[j, i] > _LEAST_SHARE
        if size == 0:
            continue
        copy_into(means[j : j + 1], mean)
        for f in range(0, n_columns, DOUBLE_LANES):
            origin = load(mean, 0, f)
            count, first, second = 0.0, origin * 0, origin * 0
            for i in range(size):
                offset = load(rows, members[i], f) - origin
                share = offset * shares[i]
                count, first = count + shares[i], first + share
                if height == 1:
                    second += share * offset
                else:
                    store(offsets, i, f, offset)
                    store(weighted, i, f, share)
            store(moments, 0, f, first)
            store(moments, 1, f, second)
        if height > 1:
            multiply(weighted[:size, :n_columns].T, offsets, moments[1:])
        counts[j] += count
        for f in range(n_columns):
            sums[j, f] += moments[0, f]
        for g in range(height):
            for f in range(n_columns):
                products[j, g, f] += moments[1 + g, f]
