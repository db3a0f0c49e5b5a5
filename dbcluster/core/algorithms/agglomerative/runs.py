"""The stored distances of complete and average linkage.

Only a merged cluster stores any: one run of numbers, to the older slots. Distances between two
unmerged rows are computed when needed, which saves over a third of a full triangle.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import distances
from dbcluster.runtime.jit import ZERO, inline, kernel
from dbcluster.runtime.threads import map_ranges

_GATHERED_PER_TASK = 65_536
_RUNS_AT_ONCE = 8  # fill one cache line of the result


class Store(NamedTuple):
    """The first slots are the unmerged rows in `columns`, and the rest have runs in `pool`."""

    metric: int
    table: Floats
    columns: Floats
    pool: Floats


@inline
def run_start(n_unmerged: int, slot: int) -> int:
    """The run of slot s holds s numbers, and runs lie end to end."""
    return (slot - n_unmerged) * (slot + n_unmerged - 1) // 2


@inline
def run_of(pool: Floats, n_unmerged: int, slot: int) -> Floats:
    start = run_start(n_unmerged, slot)
    return pool[start : start + slot]


def pack_store(store: Store, kept: Ints) -> Store:
    """Drop all slots but `kept`. The pool is rewritten in place."""
    unmerged = kept[kept < store.columns.shape[1]]
    # Unsigned indices spare a test for negative ones.
    _pack_runs(store.pool, kept.astype(np.uint32), store.columns.shape[1], len(unmerged))
    return store._replace(columns=store.columns.take(unmerged, axis=1))


def gather(store: Store, wanted: Ints, owners: Ints) -> Floats:
    """What the runs of `owners` hold for each older slot in `wanted`. Both are ascending.

    Going down the runs for one slot at a time would touch a new page for every number.
    """
    result = np.empty((len(wanted), len(owners)))
    map_ranges(
        lambda start, stop: _gather(store, wanted, owners, result, start, stop),
        len(owners),
        _GATHERED_PER_TASK // len(wanted),
    )
    return result


@kernel
def load(store: Store, slot: int, owners: Ints, gathered: Floats, out: Floats) -> None:
    """The distances from `slot` to every other filled one, given its row of `gather`."""
    n_unmerged = store.columns.shape[1]
    if slot < n_unmerged:
        point = store.columns[:, slot].copy()
        distances(store.metric, store.table, point, store.columns, ZERO, out[:n_unmerged])
    else:
        run = run_of(store.pool, n_unmerged, slot)
        for j in range(slot):
            out[j] = run[j]
    for j in range(len(owners)):
        if owners[j] > slot:
            out[owners[j]] = gathered[j]


@kernel
def _gather(store: Store, wanted: Ints, owners: Ints, out: Floats, start: int, stop: int) -> None:
    pool, n_unmerged = store.pool, store.columns.shape[1]
    starts = np.empty(_RUNS_AT_ONCE, np.int64)
    for first in range(start, stop, _RUNS_AT_ONCE):
        count = min(_RUNS_AT_ONCE, stop - first)
        for j in range(count):
            starts[j] = run_start(n_unmerged, owners[first + j])
        for i in range(len(wanted)):
            for j in range(count):
                if wanted[i] < owners[first + j]:
                    out[i, first + j] = pool[starts[j] + wanted[i]]


@kernel
def _pack_runs(
    pool: Floats, kept: NDArray[np.uint32], unmerged_before: int, n_unmerged: int
) -> None:
    for slot in range(n_unmerged, len(kept)):
        source = run_of(pool, unmerged_before, kept[slot])
        target = run_of(pool, n_unmerged, slot)
        for j in range(slot):
            target[j] = source[kept[j]]
