"""Fills a row's gaps from the typical row that it most resembles (cluster-mean imputation).

A median would put rows with a gap between the groups, where they would make a group of their own.
The typical rows are means from a few rounds of k-means that skip what is missing.
"""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.sampling import generator
from dbcluster.runtime.jit import ZERO, kernel

_MOST_PROTOTYPES = 32
_MOST_NUMBERS = 4096  # predict() reads them for each row
_LEAST_MEMBERS = 3  # so that no one row's values are stored
_ROUNDS = 3
_BLOCK_ROWS = 200


def fit_prototypes(rows: Floats) -> Floats:
    count = min(_MOST_PROTOTYPES, len(rows) // 10, _MOST_NUMBERS // rows.shape[1])
    starts = generator(0).choice(len(rows), count if count > 1 else 0, replace=False)
    return _prototypes(np.ascontiguousarray(rows), starts)


@kernel
def _prototypes(rows: Floats, starts: Ints) -> Floats:
    """With no starts, the one prototype is the mean of all rows."""
    everyone = np.zeros(len(rows), np.int64)
    overall = _means(rows, everyone, np.zeros((1, rows.shape[1])), ZERO)[:1]
    if not len(starts):
        return overall
    prototypes = np.empty((len(starts), rows.shape[1]))
    for p, row in enumerate(starts):
        for f, value in enumerate(rows[row]):
            prototypes[p, f] = overall[0, f] if np.isnan(value) else value
    for _ in range(_ROUNDS):
        labels = nearest_prototypes(rows, prototypes)
        prototypes = _means(rows, labels, overall, ZERO + _LEAST_MEMBERS)
    return prototypes


@kernel
def _means(rows: Floats, labels: Ints, otherwise: Floats, least_members: int) -> Floats:
    """Of the known values, for each label that has enough rows. `otherwise` is one row."""
    shape = _MOST_PROTOTYPES, rows.shape[1]
    sums, counts = np.zeros(shape), np.zeros(shape)
    sizes = np.zeros(_MOST_PROTOTYPES, np.int64)
    for row, label in enumerate(labels):
        sizes[label] += 1
        for f in range(rows.shape[1]):
            if not np.isnan(rows[row, f]):
                sums[label, f] += rows[row, f]
                counts[label, f] += 1
    n_kept = 0
    for label, size in enumerate(sizes):
        if size >= least_members:
            for f, count in enumerate(counts[label]):
                sums[n_kept, f] = sums[label, f] / count if count else otherwise[0, f]
            n_kept += 1
    return sums[:n_kept]


@kernel
def nearest_prototypes(rows: Floats, prototypes: Floats) -> Ints:
    """By the values that each row has; the first on a tie."""
    nearest, least = np.zeros(len(rows), np.int64), np.empty(_BLOCK_ROWS)
    squares = np.empty(_BLOCK_ROWS)
    for start in range(0, len(rows), _BLOCK_ROWS):
        columns, found = rows[start : start + _BLOCK_ROWS].T.copy(), nearest[start:]
        least[:] = np.inf
        for p in range(len(prototypes)):
            squares[:] = 0.0
            for f in range(len(columns)):
                for i in range(columns.shape[1]):
                    gap = columns[f, i] - prototypes[p, f]
                    squares[i] += 0.0 if np.isnan(gap) else gap * gap
            for i in range(columns.shape[1]):
                found[i] = p if squares[i] < least[i] else found[i]
                least[i] = squares[i] if squares[i] < least[i] else least[i]
    return nearest
