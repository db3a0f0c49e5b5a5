"""Local search that moves wasted centres to crowded places.

A swap merges two clusters and splits a third, which Lloyd's small steps cannot do.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.pairs import cheapest_merges
from dbcluster.core.algorithms.kmeans.partition import Partition
from dbcluster.core.algorithms.kmeans.rows import Rows
from dbcluster.core.algorithms.kmeans.splits import best_splits
from dbcluster.core.arrays import Floats
from dbcluster.core.progress import Progress

_MOST_ROUNDS = 40
_MOST_STEPS = 30
_MOST_FAILURES = 3
# Lloyd wins back part of a merge's cost, so swaps that seem to lose by this factor are tried.
_HOPE = 3.0
# A gain below this share of one cluster's error is not worth another step or round.
_SMALL_GAIN = 0.01


class Swap(NamedTuple):
    freed: int
    partner: int  # takes over the freed centre's rows
    crowded: int
    halves: Floats
    is_sure: bool  # gains even before Lloyd's steps


def improve(rows: Rows, centres: Floats, progress: Progress) -> Floats:
    """Centres with an error no higher, and usually much lower."""
    best = _settled(rows, centres)
    failures = 0
    for done in range(_MOST_ROUNDS):
        progress(1 - 0.8**done)
        before = best.wcv
        for swaps in _attempts(best)[: _MOST_FAILURES - failures]:
            trial = _settled(rows, _swapped(best, swaps))
            if trial.wcv < best.wcv:
                best = trial
            if _is_worthwhile(before, best):
                break
            failures += 1
        if not _is_worthwhile(before, best):
            break
    return best.centres


def _is_worthwhile(before: float, after: Partition) -> bool:
    return (
        before - after.wcv
        > _SMALL_GAIN * after.wcv / max(after.centres.shape[0], 10) / after.centres.shape[1] ** 0.5
    )


def _settled(rows: Rows, centres: Floats) -> Partition:
    partition = Partition(rows, centres)
    for _ in range(_MOST_STEPS):
        before = partition.wcv
        partition.step()
        if not (partition.moved and _is_worthwhile(before, partition)):
            break
    partition.fill_empty_clusters()
    return partition


def _attempts(partition: Partition) -> list[list[Swap]]:
    """The sets of swaps to try in turn: all the sure ones at once, then the others singly."""
    swaps = _promising_swaps(partition)
    sure = [swap for swap in swaps if swap.is_sure]
    return ([sure] if sure else []) + [[swap] for swap in swaps if not swap.is_sure]


def _promising_swaps(partition: Partition) -> list[Swap]:
    """The cheapest merges paired with the best splits, with no cluster in two swaps."""
    gains, halves = best_splits(partition)
    costs, partners = cheapest_merges(partition.centres, partition.counts)
    best_first = np.argsort(-gains, kind="stable").tolist()
    swaps: list[Swap] = []
    used: set[int] = set()
    for freed in np.argsort(costs, kind="stable").tolist():
        pair = {freed, int(partners[freed])}
        if pair & used:
            continue
        crowded = next((j for j in best_first if j not in used and j not in pair), None)
        if crowded is None or not _HOPE * gains[crowded] > costs[freed]:
            break
        is_sure = gains[crowded] > costs[freed]
        swaps.append(Swap(freed, partners[freed], crowded, halves[crowded], is_sure))
        used |= {crowded, *pair}
    return swaps


def _swapped(partition: Partition, swaps: list[Swap]) -> Floats:
    centres, counts = partition.centres.copy(), partition.counts
    for freed, partner, crowded, halves, _ in swaps:
        share = counts[freed] / (counts[freed] + counts[partner])
        centres[partner] += share * (centres[freed] - centres[partner])
        centres[freed], centres[crowded] = halves
    return centres
