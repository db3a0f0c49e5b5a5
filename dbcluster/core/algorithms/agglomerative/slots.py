"""The clusters of a tree in the making, whatever the linkage.

Clusters sit in slots in order of age, and each knows its nearest older one, which covers every
pair once. A merge empties two slots and fills a new one at the end. A cluster whose neighbour has
gone keeps the old gap as a lower bound, and searches again only when that bound comes up.
"""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.runtime.jit import kernel

_GONE = -1
_STRIDE = 128


class Slots(NamedTuple):
    """The gap between two clusters is their distance over the sum of their `shares`."""

    rows: Ints  # any one row of the cluster
    sizes: Ints
    shares: Floats  # NaN in an empty slot, so that it loses every comparison
    nearest: Ints
    gaps: Floats


def first_slots(sizes: Ints, shares: Floats) -> Slots:
    count = len(sizes)
    return Slots(np.arange(count), sizes, shares, np.full(count, _GONE), np.full(count, np.inf))


def packed(slots: Slots, room: int) -> tuple[Slots, Ints]:
    """The filled slots followed by `room` empty ones, and where the filled ones were."""
    kept = np.flatnonzero(~np.isnan(slots.shares))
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
    own, gap, nearest = slots.shares[slot], slots.gaps[slot], slots.nearest[slot]
    for stop in range(len(distances), 0, -_STRIDE):
        first = max(stop - _STRIDE, 0)
        values, shares = distances[first:stop], slots.shares[start + first : start + stop]
        any_nearer = False
        for j in range(len(values)):  # vectorises, unlike the search that it mostly spares
            any_nearer |= values[j] < gap * (own + shares[j])
        if any_nearer:
            for j in range(len(values) - 1, -1, -1):
                share = own + shares[j]
                if values[j] < gap * share and values[j] / share < gap:
                    gap, nearest = values[j] / share, start + first + j
    slots.gaps[slot], slots.nearest[slot] = gap, nearest


@kernel
def has_neighbour(slots: Slots, slot: int) -> bool:
    nearest = slots.nearest[slot]
    return nearest != _GONE and not math.isnan(slots.shares[nearest])


@kernel
def join(slots: Slots, slot: int, new: int, share: float, edge: Floats) -> None:
    """Replace `slot` and its neighbour by `new`, and note a row of each and their gap in `edge`."""
    other = slots.nearest[slot]
    edge[0], edge[1], edge[2] = slots.rows[other], slots.rows[slot], slots.gaps[slot]
    slots.rows[new] = slots.rows[other]
    slots.sizes[new] = slots.sizes[slot] + slots.sizes[other]
    slots.shares[new] = share
    for emptied in (slot, other):
        slots.shares[emptied], slots.gaps[emptied] = np.nan, np.inf
