"""Ward and centroid linkage, in linear memory: a cluster is its centre and its size.

This is Müllner's "generic" algorithm, with a tournament tree as its priority queue. Heights are
squared until the end. Ward's is |a - b|^2 / (0.5 / size_a + 0.5 / size_b).
"""

import math

import numpy as np

from dbcluster.core.algorithms.agglomerative.nearest_cluster import (
    SQUARED,
    Slots,
    first_slots,
    has_neighbour,
    join,
    packed,
    search,
    search_all,
)
from dbcluster.core.algorithms.trees import require_finite
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.space import NO_TABLE, Space
from dbcluster.options import Linkage
from dbcluster.runtime.jit import kernel

_FIRST_SEARCH = 0.25  # its share of the time, for reporting progress


def merge_all(space: Space, sizes: Ints, linkage: Linkage, progress: Progress) -> Floats:
    """Per merge: a row of each cluster, and the height."""
    n_rows, is_ward = space.n_rows, linkage == "ward"
    # Centre on values from the data: subtracting those loses no digits under a large offset.
    columns = (space.points - np.quantile(space.points, 0.5, axis=0, method="lower")).T.copy()
    slots = first_slots(sizes, 0.5 / sizes if is_ward else np.full(n_rows, 0.5))
    search_all(SQUARED, NO_TABLE, columns, slots, part(progress, 0, _FIRST_SEARCH))

    edges = np.full((n_rows - 1, 3), np.inf)
    n_clusters = n_rows
    while n_clusters > 1:
        n_merges = min(n_clusters // 16 + 64, n_clusters - 1)  # until the next packing
        progress(1 - (1 - _FIRST_SEARCH) * (n_clusters / n_rows) ** 2)
        slots, kept = packed(slots, n_merges)
        columns = columns.take(np.pad(kept, (0, n_merges)), axis=1)
        made = edges[n_rows - n_clusters :][:n_merges]
        _merge(SQUARED, NO_TABLE, columns, slots, is_ward, made)
        require_finite(made)
        n_clusters -= n_merges
    edges[:, 2] = np.sqrt(edges[:, 2])
    return edges


@kernel
def _merge(
    metric: int, table: Floats, columns: Floats, slots: Slots, is_ward: bool, edges: Floats
) -> None:
    """Make as many merges as fill `edges`, unless the distances overflow."""
    tournament = _new_tournament(slots.heights)
    first_new = new = len(slots.heights) - len(edges)
    while new < len(slots.heights) and math.isfinite(slots.heights[tournament[1]]):
        slot = tournament[1]
        if has_neighbour(slots, slot):
            other = slots.nearest[slot]
            size = slots.sizes[slot] + slots.sizes[other]
            pull = slots.sizes[slot] / size
            for f in range(len(columns)):
                columns[f, new] = columns[f, other] + pull * (columns[f, slot] - columns[f, other])
            join(slots, slot, new, 0.5 / size if is_ward else 0.5, edges[new - first_new])
            _replay(tournament, slots.heights, slot)
            _replay(tournament, slots.heights, other)
            slot, new = new, new + 1
        search(metric, table, columns, slots, slot, slot + 1)
        _replay(tournament, slots.heights, slot)


@kernel
def _new_tournament(heights: Floats) -> Ints:
    """A tournament tree over the slots. Entry 1 is the earliest slot with the least height."""
    tournament = np.zeros(2 * len(heights), np.int64)
    for slot in range(len(heights)):
        tournament[len(heights) + slot] = slot
    for match in range(len(heights) - 1, 0, -1):
        _play(tournament, heights, match)
    return tournament


@kernel
def _replay(tournament: Ints, heights: Floats, slot: int) -> None:
    """Update the tree after the slot's height has changed."""
    match = (len(heights) + slot) // 2
    while match:
        _play(tournament, heights, match)
        match //= 2


@kernel
def _play(tournament: Ints, heights: Floats, match: int) -> None:
    a, b = tournament[2 * match], tournament[2 * match + 1]
    tournament[match] = a if heights[a] < heights[b] or (heights[a] == heights[b] and a < b) else b
