"""Local search that moves wasted centres to crowded places.

A swap merges two clusters and splits a third, which Lloyd's small steps cannot do.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.pairs import cheapest_merges
from dbcluster.core.algorithms.kmeans.partition import Partition
from dbcluster.core.algorithms.kmeans.rows import Rows
from dbcluster.core.algorithms.kmeans.splits import best_splits
from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.progress import Progress

_MOST_TRIALS = 30
_MOST_FAILURES = 3
_MOST_STEPS = 10  # of Lloyd's, in one trial
# Lloyd wins back part of a merge's cost, so swaps that seem to lose by this factor are tried.
_MOST_COST_PER_GAIN = 3.0
_SHORTLIST = 3


class Swap(NamedTuple):
    freed: int
    partner: int  # takes over the freed centre's rows
    crowded: int  # shares its rows with the freed centre


def improve(rows: Rows, centres: Floats, progress: Progress) -> Partition:
    """A partition with an error no higher than the centres', and usually much lower."""
    best = _settled(Partition(rows, centres))
    proposals = _proposals(best)
    failures = 0
    for n_tried in range(_MOST_TRIALS):
        progress(1 - 0.8**n_tried)
        if failures == _MOST_FAILURES or (proposal := next(proposals, None)) is None:
            break
        trial = _settled(best.with_centres(proposal))
        if _is_worthwhile(best.wcv, trial):
            best, proposals = trial, _proposals(trial)
        else:
            failures += 1
    return best


def _is_worthwhile(wcv_before: float, after: Partition) -> bool:
    """Whether the gain is over a small share of one cluster's error.

    Noise swells that error with every column, while a missed cluster's cost stays the same.
    """
    k, n_columns = after.centres.shape
    return wcv_before - after.wcv > after.wcv / k * min(0.02, 2 / n_columns)


def _settled(partition: Partition) -> Partition:
    for _ in range(_MOST_STEPS):
        wcv_before = partition.wcv
        partition.step()
        if not (partition.moved and _is_worthwhile(wcv_before, partition)):
            break
    partition.fill_empty_clusters()
    return partition


def _proposals(partition: Partition) -> Iterator[Floats]:
    """Centres to try in turn: after all the sure swaps at once, then after each hopeful one."""
    gains, halves = best_splits(partition)
    costs, partners = cheapest_merges(partition.priced_centres(), partition.counts)
    pairs = [(j, int(partners[j])) for j in np.argsort(costs, kind="stable").tolist()]
    merges = [(a, b) for a, b in pairs if a < b or partners[b] != a]  # each pair once
    splits = np.argsort(-gains, kind="stable").tolist()
    if sure := _sure_swaps(merges, costs, splits, gains):
        yield _swapped(partition, sure, halves)
    hopeful = [
        Swap(*merge, crowded)
        for merge in merges[:_SHORTLIST]
        for crowded in splits[:_SHORTLIST]
        if crowded not in merge
        and gains[crowded] <= costs[merge[0]] < _MOST_COST_PER_GAIN * gains[crowded]
    ]
    for swap in sorted(hopeful, key=lambda swap: costs[swap.freed] - gains[swap.crowded]):
        yield _swapped(partition, [swap], halves)


def _sure_swaps(
    merges: list[tuple[int, int]], costs: Floats, splits: list[int], gains: Floats
) -> list[Swap]:
    """The cheapest merges paired with the best splits while that gains, no cluster used twice."""
    swaps: list[Swap] = []
    used: set[int] = set()
    for merge in merges:
        if used.isdisjoint(merge):
            crowded = next((j for j in splits if j not in used and j not in merge), None)
            if crowded is None or gains[crowded] <= costs[merge[0]]:
                break
            swaps.append(Swap(*merge, crowded))
            used.update(swaps[-1])
    return swaps


def _swapped(partition: Partition, swaps: list[Swap], halves: Floats) -> Floats:
    centres, counts = partition.priced_centres().copy(), partition.counts
    for freed, partner, crowded in swaps:
        share = counts[freed] / (counts[freed] + counts[partner])
        centres[partner] += share * (centres[freed] - centres[partner])
        centres[freed], centres[crowded] = halves[crowded]
    return centres
