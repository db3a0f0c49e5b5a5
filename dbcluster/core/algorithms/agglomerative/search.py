"""Finds nearest older neighbours among clusters that are points."""

import numpy as np

from dbcluster.core.algorithms.agglomerative.slots import Slots, offer
from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.space import distances, squared_distances
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_ranges

SQUARED = -1  # stands in for a metric
_CHUNK = 128
_CACHED_VALUES = 100_000


def search_all(
    metric: int, table: Floats, columns: Floats, slots: Slots, progress: Progress
) -> None:
    n_slots = columns.shape[1]

    def work(start: int, stop: int) -> None:
        search(metric, table, columns, slots, start, stop)
        progress((stop / n_slots) ** 2)

    map_ranges(work, n_slots, _CHUNK)


@kernel
def search(
    metric: int, table: Floats, columns: Floats, slots: Slots, start: int, stop: int
) -> None:
    """Find a neighbour for the slots from `start` to `stop`, which share each cached block."""
    points = np.empty((stop - start, len(columns)))
    for slot in range(start, stop):
        slots.gaps[slot] = np.inf
        for f in range(len(columns)):
            points[slot - start, f] = columns[f, slot]
    width = 2048 if stop - start == 1 else min(2048, 32 + _CACHED_VALUES // len(columns))
    block = np.empty(width)
    for first in range((stop - 1) // width * width, -1, -width):
        for slot in range(max(start, first + 1), stop):
            out = block[: min(width, slot - first)]
            if metric == SQUARED:
                squared_distances(points[slot - start], columns, first, out)
            else:
                distances(metric, table, points[slot - start], columns, first, out)
            offer(slots, slot, first, out)
