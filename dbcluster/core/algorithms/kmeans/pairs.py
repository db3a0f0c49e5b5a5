"""Measures over all pairs of centres."""

import math

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import squared_distance
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.threads import map_ranges


def summed_distances(centres: Floats) -> float:
    """BCV: the distances between all pairs of centres, summed."""

    def add_up(start: int, stop: int) -> float:
        return _summed_distances(centres, start, stop)

    return sum(map_ranges(add_up, len(centres), _chunk(centres)))


def cheapest_merges(centres: Floats, counts: Floats) -> tuple[Floats, Ints]:
    """For each cluster, the least rise in squared error from joining another, and which."""
    costs, partners = np.full(len(centres), np.inf), np.zeros(len(centres), np.int64)
    counts = counts.copy()

    def search(start: int, stop: int) -> None:
        _cheapest_merges(centres, counts, start, stop, costs, partners)

    map_ranges(search, len(centres), _chunk(centres))
    return costs, partners


def _chunk(centres: Floats) -> int:
    return 1 + 2**21 // centres.size


@fast_kernel
def _summed_distances(centres: Floats, start: int, stop: int) -> float:
    total = 0.0
    for b in range(stop):  # outermost, so that the chunk's centres stay in cache
        for a in range(max(start, b + 1), stop):
            total += math.sqrt(squared_distance(centres, a, centres, b))
    return total


@fast_kernel
def _cheapest_merges(
    centres: Floats, counts: Floats, start: int, stop: int, costs: Floats, partners: Ints
) -> None:
    for b in range(len(centres)):
        for a in range(start, stop):
            cost = (
                squared_distance(centres, a, centres, b)
                * counts[a]
                * counts[b]
                / (counts[a] + counts[b])
            )
            if cost < costs[a] and a != b:
                costs[a], partners[a] = cost, b
