"""Fills a row's gaps from the typical row that it most resembles (cluster-mean imputation).

A median would put rows with a gap between the groups, where they would make a group of their own.
The typical rows are means from a few rounds of k-means that skip what is missing.
"""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.runtime.jit import kernel

_MOST_PROTOTYPES = 32
_MOST_NUMBERS = 4096  # predict() reads them for each row
_LEAST_MEMBERS = 3  # so that no one row's values are stored
_ROUNDS = 3


def fit_prototypes(rows: Floats) -> Floats:
    rows = np.ascontiguousarray(rows)
    is_known = ~np.isnan(rows)
    known = np.where(is_known, rows, 0)
    overall = known.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
    count = min(_MOST_PROTOTYPES, len(rows) // 10, _MOST_NUMBERS // rows.shape[1])
    if count < 2:
        return overall[None]
    starts = np.random.default_rng(0).choice(len(rows), count, replace=False)
    prototypes = np.where(is_known, rows, overall)[starts]
    for _ in range(_ROUNDS):
        members = nearest_prototypes(rows, prototypes) == np.arange(len(prototypes))[:, None]
        members = members[members.sum(axis=1) >= _LEAST_MEMBERS].astype(np.float64)
        counts = members @ is_known
        prototypes = np.where(counts > 0, members @ known / np.maximum(counts, 1), overall)
    return prototypes


@kernel
def nearest_prototypes(rows: Floats, prototypes: Floats) -> Ints:
    """By the values that each row has; the first on a tie."""
    nearest = np.zeros(len(rows), np.int64)
    columns, squares = prototypes.T.copy(), np.empty(len(prototypes))
    for row in range(len(rows)):
        squares[:] = 0.0
        for f in range(rows.shape[1]):
            value = rows[row, f]
            if not np.isnan(value):
                for p in range(len(squares)):
                    squares[p] += (value - columns[f, p]) ** 2
        for p in range(len(squares)):
            if squares[p] < squares[nearest[row]]:
                nearest[row] = p
    return nearest
