"""The lower triangle of distances between clusters, for complete and average linkage.

Only a merged cluster stores its row, which holds the distances to the older slots. Distances
between two unmerged rows are computed when needed, which saves over a third of the triangle.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import distances
from dbcluster.runtime.jit import ZERO, inline, kernel
from dbcluster.runtime.threads import map_ranges

_GATHERED_PER_TASK = 65_536
_ROWS_AT_ONCE = 8  # fill one cache line of the result


class Store(NamedTuple):
    """The first slots are the unmerged rows in `columns`, and the others have a row in `pool`."""

    metric: int
    table: Floats
    columns: Floats
    pool: Floats


@inline
def row_start(n_unmerged: int, slot: int) -> int:
    """The row of slot s holds s numbers, and rows lie end to end."""
    return (slot - n_unmerged) * (slot + n_unmerged - 1) // 2


@inline
def matrix_row(pool: Floats, n_unmerged: int, slot: int) -> Floats:
    start = row_start(n_unmerged, slot)
    return pool[start : start + slot]


def pack_store(store: Store, kept: Ints) -> Store:
    """Drop all slots but `kept`. The pool is rewritten in place."""
    unmerged = kept[kept < store.columns.shape[1]]
    # Unsigned indices spare a test for negative ones.
    _pack_rows(store.pool, kept.astype(np.uint32), store.columns.shape[1], len(unmerged))
    return store._replace(columns=store.columns.take(unmerged, axis=1))


def gather(store: Store, wanted: Ints, merged: Ints) -> Floats:
    """What the matrix rows of `merged` hold for each older slot in `wanted`. Both are ascending.

    Going down the rows for one slot at a time would touch a new page for every number.
    """
    result = np.empty((len(wanted), len(merged)))
    map_ranges(
        lambda start, stop: _gather(store, wanted, merged, result, start, stop),
        len(merged),
        _GATHERED_PER_TASK // len(wanted),
    )
    return result


@kernel
def load(store: Store, slot: int, merged: Ints, gathered: Floats, out: Floats) -> None:
    """The distances from `slot` to every other filled one, given its row of `gather`."""
    n_unmerged = store.columns.shape[1]
    if slot < n_unmerged:
        point = store.columns[:, slot].copy()
        distances(store.metric, store.table, point, store.columns, ZERO, out[:n_unmerged])
    else:
        stored = matrix_row(store.pool, n_unmerged, slot)
        for j in range(slot):
            out[j] = stored[j]
    for j in range(len(merged)):
        if merged[j] > slot:
            out[merged[j]] = gathered[j]


@kernel
def _gather(store: Store, wanted: Ints, merged: Ints, out: Floats, start: int, stop: int) -> None:
    pool, n_unmerged = store.pool, store.columns.shape[1]
    starts = np.empty(_ROWS_AT_ONCE, np.int64)
    for first in range(start, stop, _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, stop - first)
        for j in range(count):
            starts[j] = row_start(n_unmerged, merged[first + j])
        for i in range(len(wanted)):
            for j in range(count):
                if wanted[i] < merged[first + j]:
                    out[i, first + j] = pool[starts[j] + wanted[i]]


@kernel
def _pack_rows(
    pool: Floats, kept: NDArray[np.uint32], unmerged_before: int, n_unmerged: int
) -> None:
    for slot in range(n_unmerged, len(kept)):
        source = matrix_row(pool, unmerged_before, kept[slot])
        target = matrix_row(pool, n_unmerged, slot)
        for j in range(slot):
            target[j] = source[kept[j]]
