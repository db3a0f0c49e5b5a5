"""Complete and average linkage, which need the distances between clusters kept.

Only a merged cluster stores any: one run of numbers, to the older slots. Distances between two
unmerged rows are computed when needed, which saves over half of a full triangle.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbcluster.core.algorithms.agglomerative.search import search, search_all
from dbcluster.core.algorithms.agglomerative.slots import (
    Slots,
    first_slots,
    has_neighbour,
    join,
    new_ranking,
    offer,
    packed,
    rerank,
    rounds,
)
from dbcluster.core.arrays import Floats, Ints
from dbcluster.core.progress import Progress, part
from dbcluster.core.space import Space, distances
from dbcluster.core.trees import require_finite
from dbcluster.jit import inline, kernel
from dbcluster.options import Linkage

_ROUND_PART = 6
_FIRST_SEARCH = 0.1  # of the time


class _Store(NamedTuple):
    """The first slots are the unmerged rows in `columns`, and the rest have runs in `pool`."""

    metric: int
    table: Floats
    columns: Floats
    pool: Floats


def memory(n_rows: int) -> int:
    """Bytes of stored distances, for the order of merges that needs the most."""
    most = 0
    for n_clusters, n_merges in rounds(n_rows, _ROUND_PART):
        n_merged = min(n_rows - n_clusters, n_clusters)
        most = max(most, _run_start(n_clusters - n_merged, n_clusters + n_merges))
    return 8 * most


def merge_all(space: Space, sizes: Ints, linkage: Linkage, progress: Progress) -> Floats:
    """Per merge: a row of each cluster, and the height."""
    n_rows = space.n_rows
    store = _Store(space.metric, space.table, space.points.T.copy(), np.empty(memory(n_rows) // 8))
    slots = first_slots(sizes, np.full(n_rows, 0.5))
    search_all(store.metric, store.table, store.columns, slots, part(progress, 0, _FIRST_SEARCH))

    edges = np.full((n_rows - 1, 3), np.inf)
    for n_clusters, n_merges in rounds(n_rows, _ROUND_PART):
        progress(1 - (1 - _FIRST_SEARCH) * (n_clusters / n_rows) ** 2)
        slots, kept = packed(slots, n_merges)
        unmerged = kept[kept < store.columns.shape[1]]
        _pack_runs(store.pool, kept.astype(np.uint32), store.columns.shape[1], len(unmerged))
        store = store._replace(columns=store.columns.take(unmerged, axis=1))
        made = edges[n_rows - n_clusters :][:n_merges]
        _merge(store, slots, linkage == "average", made)
        require_finite(made)
    return edges


@inline
def _run_start(n_unmerged: int, slot: int) -> int:
    """The run of slot s holds s numbers, and runs lie end to end."""
    return (slot - n_unmerged) * (slot + n_unmerged - 1) // 2


@inline
def _run(pool: Floats, n_unmerged: int, slot: int) -> Floats:
    start = _run_start(n_unmerged, slot)
    return pool[start : start + slot]


@kernel
def _pack_runs(
    pool: Floats, kept: NDArray[np.uint32], unmerged_before: int, n_unmerged: int
) -> None:
    """Drop the emptied slots, in place: every number moves toward the front.

    Unsigned indices spare a test for negative ones.
    """
    for slot in range(n_unmerged, len(kept)):
        source = _run(pool, unmerged_before, kept[slot])
        target = _run(pool, n_unmerged, slot)
        for j in range(slot):
            target[j] = source[kept[j]]


@kernel
def _merge(store: _Store, slots: Slots, is_average: bool, edges: Floats) -> None:
    """Make as many merges as fill `edges`, unless the distances overflow."""
    n_unmerged = store.columns.shape[1]
    ranking = new_ranking(slots.gaps)
    first_new = new = len(slots.gaps) - len(edges)
    spare = np.zeros((2, len(slots.gaps)))
    while new < len(slots.gaps) and math.isfinite(slots.gaps[ranking[1]]):
        slot = ranking[1]
        if has_neighbour(slots, slot):
            other = slots.nearest[slot]
            _load(store, slots, other, spare[0, :new])
            _load(store, slots, slot, spare[1, :new])
            pull = slots.sizes[slot] / (slots.sizes[slot] + slots.sizes[other])
            _combine(spare[0], spare[1], is_average, pull, _run(store.pool, n_unmerged, new))
            join(slots, ranking, slot, new, 0.5, edges[new - first_new])
            slot, new = new, new + 1
        if slot < n_unmerged:
            search(store.metric, store.table, store.columns, slots, slot, slot + 1)
        else:
            slots.gaps[slot] = np.inf
            offer(slots, slot, 0, _run(store.pool, n_unmerged, slot))
        rerank(ranking, slots.gaps, slot)


@kernel
def _load(store: _Store, slots: Slots, slot: int, out: Floats) -> None:
    """The distances from `slot` to every other filled one."""
    pool, shares, n_unmerged = store.pool, slots.shares, store.columns.shape[1]
    if slot < n_unmerged:
        point = store.columns[:, slot].copy()
        distances(store.metric, store.table, point, store.columns, 0, out[:n_unmerged])
    else:
        run = _run(pool, n_unmerged, slot)
        for j in range(slot):
            out[j] = run[j]
    for newer in range(max(slot + 1, n_unmerged), len(out)):
        if not math.isnan(shares[newer]):
            out[newer] = pool[_run_start(n_unmerged, newer) + slot]


@kernel
def _combine(a: Floats, b: Floats, is_average: bool, pull: float, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = a[j] + pull * (b[j] - a[j]) if is_average else max(a[j], b[j])
