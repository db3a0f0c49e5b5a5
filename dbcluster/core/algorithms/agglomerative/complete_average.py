"""Complete and average linkage, which need the distances between clusters kept.

Under both, a merged cluster is never nearer to a third than the nearer of its parts was. So two
clusters that are each other's nearest can merge ahead of their turn, many pairs at a time.
Each round proposes such pairs, computes their distances in threads, and commits the mutual ones.
"""

import numpy as np

from dbcluster.core.algorithms.agglomerative.distance_matrix import (
    Store,
    gather,
    load,
    matrix_row,
    pack_store,
    row_start,
)
from dbcluster.core.algorithms.agglomerative.nearest_cluster import (
    Slots,
    first_slots,
    has_neighbour,
    join,
    offer,
    packed,
    search,
    search_all,
)
from dbcluster.core.algorithms.trees import require_finite
from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.space import Space
from dbcluster.options import Linkage
from dbcluster.runtime.jit import ZERO, inline, kernel
from dbcluster.runtime.threads import map_ranges

_MOST_PAIRS = 256
_DISTANCES_PER_TASK = 200_000
_FIRST_SEARCH = 0.1  # its share of the time, for reporting progress


def memory(n_rows: int) -> int:
    """Bytes of distances, for the order of merges that needs the most."""
    gathered = min(2 * _MOST_PAIRS, n_rows) * (n_rows // 2)
    return 8 * (_pool_size(n_rows) + gathered)


def merge_all(space: Space, sizes: Ints, linkage: Linkage, progress: Progress) -> Floats:
    """Per merge: a row of each cluster, and the height."""
    n_rows = space.n_rows
    store = Store(space.metric, space.table, space.points.T.copy(), np.empty(_pool_size(n_rows)))
    slots = first_slots(sizes, np.full(n_rows, 0.5))
    search_all(store.metric, store.table, store.columns, slots, part(progress, 0, _FIRST_SEARCH))

    edges = np.empty((n_rows - 1, 3))
    n_clusters, new, n_merged = n_rows, n_rows, _MOST_PAIRS
    while n_clusters > 1:
        if new == len(slots.heights):
            slots, kept = packed(slots, _room(n_clusters))
            store, new = pack_store(store, kept), n_clusters
        # Pairs that prove not to be mutual are wasted work, so propose only a few times as many
        # as merged in the last round.
        firsts = _propose(store, slots, 6 * n_merged + 16)[
            : min(_MOST_PAIRS, len(slots.heights) - new)
        ]
        mutual = _fill_rows(store, slots, firsts, new, linkage == "average")
        _commit(
            store, slots, firsts, mutual, new, linkage == "average", edges[n_rows - n_clusters :]
        )
        n_merged = int(mutual.sum())
        n_clusters, new = n_clusters - n_merged, new + len(firsts)
        progress(1 - (1 - _FIRST_SEARCH) * (n_clusters / n_rows) ** 2)
    return edges[np.argsort(edges[:, 2], kind="stable")]


def _room(n_clusters: int) -> int:
    """Slots to fill before the next packing."""
    return n_clusters // 6 + 32


def _pool_size(n_rows: int) -> int:
    # A merged cluster takes two rows or more, so at least 2 * count - n_rows are unmerged.
    return max(
        row_start(max(2 * count - n_rows, 0), count + _room(count))
        for count in range(n_rows // 2, n_rows + 1)
    )


def _propose(store: Store, slots: Slots, count: int) -> Ints:
    """Of the `count` slots with the least heights, those that may merge with their neighbours."""
    heights = slots.heights
    require_finite(heights.min(keepdims=True))
    limit = np.partition(heights, count)[count] if count < len(heights) else np.inf
    window = np.flatnonzero((heights <= limit) & (heights < np.inf))
    window = window[np.argsort(heights[window], kind="stable")[:count]]
    map_ranges(
        lambda start, stop: _renew(store, slots, window[start:stop]),
        len(window),
        4 * _slots_per_task(slots),
    )
    window = window[(heights[window] <= limit) & (heights[window] < np.inf)]
    window = window[np.argsort(heights[window], kind="stable")]
    return window[_disjoint_pairs(slots, window)]


def _fill_rows(store: Store, slots: Slots, firsts: Ints, new: int, is_average: bool) -> Bools:
    """Fill a matrix row from `new` on for each pair, and tell which are each other's nearest."""
    mutual = np.zeros(len(firsts), np.bool_)
    if not len(firsts):
        return mutual
    n_unmerged, least = store.columns.shape[1], slots.heights.min()
    merged = n_unmerged + np.flatnonzero(slots.divisors[n_unmerged:] > 0)
    wanted = np.sort(np.concatenate([firsts, slots.nearest[firsts]]))
    gathered = gather(store, wanted, merged)
    indices = np.searchsorted(wanted, np.column_stack([firsts, slots.nearest[firsts]]))

    def work(start: int, stop: int) -> None:
        mutual[start:stop] = _try_pairs(
            store,
            slots,
            firsts[start:stop],
            indices[start:stop],
            merged,
            gathered,
            new + start,
            least,
            is_average,
        )

    map_ranges(work, len(firsts), _slots_per_task(slots))
    return mutual


def _slots_per_task(slots: Slots) -> int:
    return 8 + _DISTANCES_PER_TASK // len(slots.heights)


@kernel
def _renew(store: Store, slots: Slots, window: Ints) -> None:
    """Search again for the slots whose heights are only lower bounds."""
    n_unmerged = store.columns.shape[1]
    for slot in window:
        if has_neighbour(slots, slot):
            continue
        if slot < n_unmerged:
            search(store.metric, store.table, store.columns, slots, slot, slot + 1)
        else:
            slots.heights[slot] = np.inf
            offer(slots, slot, ZERO, matrix_row(store.pool, n_unmerged, slot))


@kernel
def _disjoint_pairs(slots: Slots, window: Ints) -> Bools:
    """Disjoint pairs from a window in order of height, with neither part in a closer one there."""
    chosen = np.zeros(len(window), np.bool_)
    closest = np.full(len(slots.heights), np.inf)
    for i in range(len(window)):
        slot = window[i]
        other, height = slots.nearest[slot], slots.heights[slot]
        chosen[i] = height <= min(closest[slot], closest[other])
        for member in (slot, other):
            closest[member] = -np.inf if chosen[i] else min(closest[member], height)
    return chosen


@inline
def _lance_williams(a: float, b: float, share_of_b: float, is_average: bool) -> float:
    """The distance to a merged cluster. This form of the mean never rounds to below both."""
    return a + share_of_b * (b - a) if is_average else max(a, b)


@inline
def _share(sizes: Ints, slot: int, other: int) -> float:
    return sizes[slot] / (sizes[slot] + sizes[other])


@kernel
def _lance_williams_all(
    a: Floats, b: Floats, share_of_b: float, is_average: bool, out: Floats
) -> None:
    for j in range(len(out)):
        out[j] = _lance_williams(a[j], b[j], share_of_b, is_average)


@kernel
def _any_below(values: Floats, divisors: Floats, height: float) -> bool:
    found = False
    for j in range(len(values)):
        found |= (values[j] < height) & (divisors[j] > 0)
    return found


@kernel
def _try_pairs(
    store: Store,
    slots: Slots,
    firsts: Ints,
    indices: Ints,
    merged: Ints,
    gathered: Floats,
    new: int,
    least: float,
    is_average: bool,
) -> Bools:
    mutual = np.zeros(len(firsts), np.bool_)
    a, b, divisors = np.zeros(len(slots.heights)), np.zeros(len(slots.heights)), slots.divisors
    for i in range(len(firsts)):
        slot = firsts[i]
        other, height = slots.nearest[slot], slots.heights[slot]
        load(store, slot, merged, gathered[indices[i, 0]], b)
        load(store, other, merged, gathered[indices[i, 1]], a)
        a[slot] = a[other] = b[slot] = b[other] = height
        mutual[i] = height == least or not (
            _any_below(a, divisors, height) or _any_below(b, divisors, height)
        )
        stored = matrix_row(store.pool, store.columns.shape[1], new + i)
        _lance_williams_all(a, b, _share(slots.sizes, slot, other), is_average, stored)
    return mutual


@kernel
def _commit(
    store: Store,
    slots: Slots,
    firsts: Ints,
    mutual: Bools,
    new: int,
    is_average: bool,
    edges: Floats,
) -> None:
    """Merge the mutual pairs, and add the distances between the clusters that they make."""
    n_merged = 0
    for i in range(len(firsts)):
        if not mutual[i]:
            continue
        stored = matrix_row(store.pool, store.columns.shape[1], new + i)
        for j in range(i):
            slot, other = firsts[j], slots.nearest[firsts[j]]
            stored[new + j] = _lance_williams(
                stored[other], stored[slot], _share(slots.sizes, slot, other), is_average
            )
        slots.heights[new + i] = slots.heights[firsts[i]]  # a lower bound, until it is renewed
        join(slots, firsts[i], new + i, 0.5, edges[n_merged])
        n_merged += 1
