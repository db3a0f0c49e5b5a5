"""The clusters of a tree in the making, each with its nearest neighbour, whatever the linkage.

Clusters sit in slots in order of age, and each knows its nearest older one, which covers every
pair once. A merge empties two slots and fills a new one at the end. A cluster whose neighbour has
gone keeps the old height as a lower bound, and searches again only when that is the least of all.
"""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.space import distances, squared_distances
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_ranges

_GONE = -1
_STRIDE = 128
SQUARED = -1  # as a metric: the squared Euclidean distance
_CHUNK = 128
_CACHED_VALUES = 100_000


class Slots(NamedTuple):
    """Two clusters would merge at a height of their distance over the sum of their `divisors`."""

    rows: Ints  # any one row of the cluster
    sizes: Ints
    divisors: Floats  # NaN in an empty slot, so that it loses every comparison
    nearest: Ints
    heights: Floats  # of the merge with the nearest


def first_slots(sizes: Ints, divisors: Floats) -> Slots:
    count = len(sizes)
    return Slots(np.arange(count), sizes, divisors, np.full(count, _GONE), np.full(count, np.inf))


def packed(slots: Slots, room: int) -> tuple[Slots, Ints]:
    """The filled slots followed by `room` empty ones, and where the filled ones were."""
    kept = np.flatnonzero(~np.isnan(slots.divisors))
    moved_to = np.full(len(slots.rows) + 1, _GONE)  # the extra entry maps _GONE to itself
    moved_to[kept] = np.arange(len(kept))
    fields = slots._replace(nearest=moved_to[slots.nearest])
    blanks = (0, 0, np.nan, _GONE, np.inf)
    padded = (np.append(f[kept], np.full(room, b)) for f, b in zip(fields, blanks, strict=True))
    return Slots(*padded), kept


@kernel
def offer(slots: Slots, slot: int, start: int, distances: Floats) -> None:
    """Let `slot` take a nearer neighbour among the slots from `start` on.

    The latest wins a tie, or else equidistant clusters would all lose one neighbour at once.
    """
    own, height, nearest = slots.divisors[slot], slots.heights[slot], slots.nearest[slot]
    for stop in range(len(distances), 0, -_STRIDE):
        first = max(stop - _STRIDE, 0)
        values, divisors = distances[first:stop], slots.divisors[start + first : start + stop]
        any_nearer = False
        for j in range(len(values)):  # a vectorised test, which mostly spares the slow loop
            any_nearer |= values[j] < height * (own + divisors[j])
        if any_nearer:
            for j in range(len(values) - 1, -1, -1):
                divisor = own + divisors[j]
                if values[j] < height * divisor and values[j] / divisor < height:
                    height, nearest = values[j] / divisor, start + first + j
    slots.heights[slot], slots.nearest[slot] = height, nearest


@kernel
def has_neighbour(slots: Slots, slot: int) -> bool:
    nearest = slots.nearest[slot]
    return nearest != _GONE and not math.isnan(slots.divisors[nearest])


@kernel
def join(slots: Slots, slot: int, new: int, divisor: float, edge: Floats) -> None:
    """Replace `slot` and its neighbour by `new`. `edge` gets a row of each, and the height."""
    other = slots.nearest[slot]
    edge[0], edge[1], edge[2] = slots.rows[other], slots.rows[slot], slots.heights[slot]
    slots.rows[new] = slots.rows[other]
    slots.sizes[new] = slots.sizes[slot] + slots.sizes[other]
    slots.divisors[new] = divisor
    for emptied in (slot, other):
        slots.divisors[emptied], slots.heights[emptied] = np.nan, np.inf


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
        slots.heights[slot] = np.inf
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
