"""Ward and centroid linkage, in linear memory: a cluster is its centre and its size.

Gaps are squared heights. Ward's is |a - b|^2 / (0.5 / size_a + 0.5 / size_b).
"""

import math

import numpy as np

from dbcluster.core.algorithms.agglomerative.ranking import new_ranking, rerank
from dbcluster.core.algorithms.agglomerative.search import SQUARED, search, search_all
from dbcluster.core.algorithms.agglomerative.slots import (
    Slots,
    first_slots,
    has_neighbour,
    join,
    packed,
)
from dbcluster.core.algorithms.trees import require_finite
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.space import NO_TABLE, Space
from dbcluster.options import Linkage
from dbcluster.runtime.jit import kernel

_FIRST_SEARCH = 0.25  # of the time


def merge_all(space: Space, sizes: Ints, linkage: Linkage, progress: Progress) -> Floats:
    """Per merge: a row of each cluster, and the height."""
    n_rows, is_ward = space.n_rows, linkage == "ward"
    # The origin is a value of the data, so that an offset comes off exactly.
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
    ranking = new_ranking(slots.gaps)
    first_new = new = len(slots.gaps) - len(edges)
    while new < len(slots.gaps) and math.isfinite(slots.gaps[ranking[1]]):
        slot = ranking[1]
        if has_neighbour(slots, slot):
            other = slots.nearest[slot]
            size = slots.sizes[slot] + slots.sizes[other]
            pull = slots.sizes[slot] / size
            for f in range(len(columns)):
                columns[f, new] = columns[f, other] + pull * (columns[f, slot] - columns[f, other])
            join(slots, slot, new, 0.5 / size if is_ward else 0.5, edges[new - first_new])
            rerank(ranking, slots.gaps, slot)
            rerank(ranking, slots.gaps, other)
            slot, new = new, new + 1
        search(metric, table, columns, slots, slot, slot + 1)
        rerank(ranking, slots.gaps, slot)
