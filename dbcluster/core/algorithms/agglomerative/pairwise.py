"""Complete and average linkage, which need the distances between clusters kept.

Under both, a merged cluster is never nearer to a third than the nearer of its parts was. So two
clusters that are each other's nearest can merge ahead of their turn, many pairs at a time.
"""

import numpy as np

from dbcluster.core.algorithms.agglomerative.runs import (
    Store,
    gather,
    load,
    pack_store,
    run_of,
    run_start,
)
from dbcluster.core.algorithms.agglomerative.search import search, search_all
from dbcluster.core.algorithms.agglomerative.slots import (
    Slots,
    first_slots,
    has_neighbour,
    join,
    offer,
    packed,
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
_FIRST_SEARCH = 0.1  # of the time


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
        if new == len(slots.gaps):
            slots, kept = packed(slots, _room(n_clusters))
            store, new = pack_store(store, kept), n_clusters
        # Looking only a little further than last time bounds the work that is thrown away.
        leaders = _propose(store, slots, 6 * n_merged + 16)[
            : min(_MOST_PAIRS, len(slots.gaps) - new)
        ]
        mutual = _fill_runs(store, slots, leaders, new, linkage == "average")
        _commit(
            store, slots, leaders, mutual, new, linkage == "average", edges[n_rows - n_clusters :]
        )
        n_merged = int(mutual.sum())
        n_clusters, new = n_clusters - n_merged, new + len(leaders)
        progress(1 - (1 - _FIRST_SEARCH) * (n_clusters / n_rows) ** 2)
    return edges[np.argsort(edges[:, 2], kind="stable")]


def _room(n_clusters: int) -> int:
    """Slots to fill before the next packing."""
    return n_clusters // 6 + 32


def _pool_size(n_rows: int) -> int:
    # A merged cluster takes two rows or more, so at least 2 * count - n_rows are unmerged.
    return max(
        run_start(max(2 * count - n_rows, 0), count + _room(count))
        for count in range(n_rows // 2, n_rows + 1)
    )


def _propose(store: Store, slots: Slots, count: int) -> Ints:
    """Of the `count` slots with the least gaps, those that may merge with their neighbours."""
    gaps = slots.gaps
    require_finite(gaps.min(keepdims=True))
    limit = np.partition(gaps, count)[count] if count < len(gaps) else np.inf
    window = np.flatnonzero((gaps <= limit) & (gaps < np.inf))
    window = window[np.argsort(gaps[window], kind="stable")[:count]]
    map_ranges(
        lambda start, stop: _renew(store, slots, window[start:stop]),
        len(window),
        4 * _slots_per_task(slots),
    )
    window = window[(gaps[window] <= limit) & (gaps[window] < np.inf)]
    window = window[np.argsort(gaps[window], kind="stable")]
    return window[_unrivalled(slots, window)]


def _fill_runs(store: Store, slots: Slots, leaders: Ints, new: int, is_average: bool) -> Bools:
    """Fill a run from `new` on for each pair, and tell which are each other's nearest."""
    mutual = np.zeros(len(leaders), np.bool_)
    if not len(leaders):
        return mutual
    n_unmerged, least = store.columns.shape[1], slots.gaps.min()
    owners = n_unmerged + np.flatnonzero(slots.shares[n_unmerged:] > 0)
    wanted = np.sort(np.concatenate([leaders, slots.nearest[leaders]]))
    gathered = gather(store, wanted, owners)
    places = np.searchsorted(wanted, np.column_stack([leaders, slots.nearest[leaders]]))

    def work(start: int, stop: int) -> None:
        mutual[start:stop] = _try_pairs(
            store,
            slots,
            leaders[start:stop],
            places[start:stop],
            owners,
            gathered,
            new + start,
            least,
            is_average,
        )

    map_ranges(work, len(leaders), _slots_per_task(slots))
    return mutual


def _slots_per_task(slots: Slots) -> int:
    return 8 + _DISTANCES_PER_TASK // len(slots.gaps)


@kernel
def _renew(store: Store, slots: Slots, window: Ints) -> None:
    """Search again for the slots whose gaps are only lower bounds."""
    n_unmerged = store.columns.shape[1]
    for slot in window:
        if has_neighbour(slots, slot):
            continue
        if slot < n_unmerged:
            search(store.metric, store.table, store.columns, slots, slot, slot + 1)
        else:
            slots.gaps[slot] = np.inf
            offer(slots, slot, ZERO, run_of(store.pool, n_unmerged, slot))


@kernel
def _unrivalled(slots: Slots, window: Ints) -> Bools:
    """Disjoint pairs from a window in order of gap, with neither part in a closer one there."""
    chosen = np.zeros(len(window), np.bool_)
    closest = np.full(len(slots.gaps), np.inf)
    for i in range(len(window)):
        slot = window[i]
        other, gap = slots.nearest[slot], slots.gaps[slot]
        chosen[i] = gap <= min(closest[slot], closest[other])
        for member in (slot, other):
            closest[member] = -np.inf if chosen[i] else min(closest[member], gap)
    return chosen


@inline
def _blend(a: float, b: float, share_of_b: float, is_average: bool) -> float:
    """This form of the mean never rounds to below both, so heights never step down."""
    return a + share_of_b * (b - a) if is_average else max(a, b)


@inline
def _share(sizes: Ints, slot: int, other: int) -> float:
    return sizes[slot] / (sizes[slot] + sizes[other])


@kernel
def _blend_all(a: Floats, b: Floats, share_of_b: float, is_average: bool, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = _blend(a[j], b[j], share_of_b, is_average)


@kernel
def _any_below(values: Floats, shares: Floats, gap: float) -> bool:
    found = False
    for j in range(len(values)):
        found |= (values[j] < gap) & (shares[j] > 0)
    return found


@kernel
def _try_pairs(
    store: Store,
    slots: Slots,
    leaders: Ints,
    places: Ints,
    owners: Ints,
    gathered: Floats,
    new: int,
    least: float,
    is_average: bool,
) -> Bools:
    mutual = np.zeros(len(leaders), np.bool_)
    a, b, shares = np.zeros(len(slots.gaps)), np.zeros(len(slots.gaps)), slots.shares
    for i in range(len(leaders)):
        slot = leaders[i]
        other, gap = slots.nearest[slot], slots.gaps[slot]
        load(store, slot, owners, gathered[places[i, 0]], b)
        load(store, other, owners, gathered[places[i, 1]], a)
        a[slot] = a[other] = b[slot] = b[other] = gap
        mutual[i] = gap == least or not (_any_below(a, shares, gap) or _any_below(b, shares, gap))
        run = run_of(store.pool, store.columns.shape[1], new + i)
        _blend_all(a, b, _share(slots.sizes, slot, other), is_average, run)
    return mutual


@kernel
def _commit(
    store: Store,
    slots: Slots,
    leaders: Ints,
    mutual: Bools,
    new: int,
    is_average: bool,
    edges: Floats,
) -> None:
    """Merge the mutual pairs, and add the distances between the clusters that they make."""
    n_merged = 0
    for i in range(len(leaders)):
        if not mutual[i]:
            continue
        run = run_of(store.pool, store.columns.shape[1], new + i)
        for j in range(i):
            slot, other = leaders[j], slots.nearest[leaders[j]]
            run[new + j] = _blend(
                run[other], run[slot], _share(slots.sizes, slot, other), is_average
            )
        slots.gaps[new + i] = slots.gaps[leaders[i]]  # a lower bound, until it is renewed
        join(slots, leaders[i], new + i, 0.5, edges[n_merged])
        n_merged += 1
