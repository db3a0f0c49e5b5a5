"""A local search that merges two clusters and splits a third.

Lloyd's steps are small, so they cannot carry a centre from a group that has two to a pair of groups
that share one. Such a swap is tried where the split gains about as much as the merge costs, and is
kept if the error is lower after a few of Lloyd's steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.bisection import best_splits
from dbcluster.core.algorithms.kmeans.effort import is_costly
from dbcluster.core.algorithms.kmeans.lloyd import Partition
from dbcluster.core.algorithms.kmeans.weighted_rows import WeightedRows
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.space import squared_distances
from dbcluster.runtime.jit import ZERO, kernel
from dbcluster.runtime.threads import map_ranges

_MOST_TRIALS = 30
_MOST_FAILURES = 3
_CLEAR_GAIN = 0.02  # of one cluster's error
_MOST_STEPS = 10  # of Lloyd's, in one trial
# Lloyd wins back part of a merge's cost, so swaps that seem to lose by this factor are tried.
_MOST_COST_PER_GAIN = 3.0
# Where passes are costly:
_CLEAR_STEP = 1e-3  # the share of the error that a step must gain, for another to follow
_CLEAR_SWAP = 2.0  # how many times its cost a swap must gain, in a continuum
_MANY_MOVES = 0.003  # of the rows, in a step: the borders then run through crowds
_SHORTLIST = 3  # of the cheapest merges and the best splits, paired up in such swaps


class Swap(NamedTuple):
    freed: int  # the centre that is moved
    partner: int  # takes over the freed centre's rows
    split: int  # shares its rows with the freed centre


def improve(rows: WeightedRows, centres: Floats, progress: Progress) -> Partition:
    """A partition with an error no higher than the centres', and usually much lower."""
    best = _after_lloyd_steps(Partition(rows, centres))
    proposals = _proposals(best)
    failures = 0
    for n_tried in range(_MOST_TRIALS):
        progress(1 - 0.8**n_tried)
        if failures == _MOST_FAILURES or (proposal := next(proposals, None)) is None:
            break
        trial = _after_lloyd_steps(best.with_centres(proposal))
        # A slight gain is kept, but counts as a failure: wide rows can offer dozens.
        failures += best.wcv - trial.wcv <= _CLEAR_GAIN * trial.wcv / len(centres)
        if _is_worthwhile(best.wcv, trial):
            best, proposals = trial, _proposals(trial)
    return best


def _is_worthwhile(wcv_before: float, after: Partition) -> bool:
    """Whether the gain is over a small share of one cluster's error.

    The share falls with the width: each column of noise adds to the error, but not to the gain
    from finding a missed cluster.
    """
    k, n_columns = after.centres.shape
    return wcv_before - after.wcv > after.wcv / k * min(_CLEAR_GAIN, 2 / n_columns)


def _after_lloyd_steps(partition: Partition) -> Partition:
    least_share = _CLEAR_STEP if is_costly(partition.rows.points, len(partition.centres)) else 0
    for _ in range(_MOST_STEPS):
        wcv_before = partition.wcv
        partition.step()
        is_slight = wcv_before - partition.wcv < least_share * wcv_before
        if is_slight or not (partition.moved and _is_worthwhile(wcv_before, partition)):
            break
    partition.fill_empty_clusters()
    return partition


def _proposals(partition: Partition) -> Iterator[Floats]:
    """Centres to try in turn: with all swaps that surely gain, then with each that might."""
    gains, halves = best_splits(partition)
    costs, partners = cheapest_merges(partition.cluster_means(), partition.counts)
    pairs = [(j, int(partners[j])) for j in np.argsort(costs, kind="stable").tolist()]
    merges = [(a, b) for a, b in pairs if a < b or partners[b] != a]  # each pair once
    splits = np.argsort(-gains, kind="stable").tolist()
    # Among distinct groups a slight swap can still find one. In a continuum it finds nothing.
    is_continuum = partition.moved > _MANY_MOVES * len(partition.labels)
    is_frugal = is_continuum and is_costly(partition.rows.points, len(costs))
    if sure := _sure_swaps(merges, costs * _CLEAR_SWAP if is_frugal else costs, splits, gains):
        yield _swapped(partition, sure, halves)
    if is_frugal:
        return
    doubtful = [
        Swap(*merge, split)
        for merge in merges[:_SHORTLIST]
        for split in splits[:_SHORTLIST]
        if split not in merge
        and gains[split] <= costs[merge[0]] < _MOST_COST_PER_GAIN * gains[split]
    ]
    for swap in sorted(doubtful, key=lambda swap: costs[swap.freed] - gains[swap.split]):
        yield _swapped(partition, [swap], halves)


def _sure_swaps(
    merges: list[tuple[int, int]], costs: Floats, splits: list[int], gains: Floats
) -> list[Swap]:
    """The cheapest merges paired with the best splits while that gains, no cluster used twice."""
    swaps: list[Swap] = []
    used: set[int] = set()
    for merge in merges:
        if used.isdisjoint(merge):
            split = next((j for j in splits if j not in used and j not in merge), None)
            if split is None or gains[split] <= costs[merge[0]]:
                break
            swaps.append(Swap(*merge, split))
            used.update(swaps[-1])
    return swaps


def _swapped(partition: Partition, swaps: list[Swap], halves: Floats) -> Floats:
    centres, counts = partition.cluster_means().copy(), partition.counts
    for freed, partner, split in swaps:
        share = counts[freed] / (counts[freed] + counts[partner])
        centres[partner] += share * (centres[freed] - centres[partner])
        centres[freed], centres[split] = halves[split]
    return centres


def cheapest_merges(centres: Floats, counts: Floats) -> tuple[Floats, Ints]:
    """Each cluster's least rise in squared error from a merge (Ward's cost), and its partner."""
    costs, partners = np.full(len(centres), np.inf), np.zeros(len(centres), np.int64)
    counts, columns = counts.copy(), centres.T.copy()

    def search(start: int, stop: int) -> None:
        _cheapest_merges(centres, columns, counts, start, stop, costs, partners)

    map_ranges(search, len(centres), 1 + 2**21 // centres.size)
    return costs, partners


@kernel
def _cheapest_merges(
    centres: Floats,
    columns: Floats,
    counts: Floats,
    start: int,
    stop: int,
    costs: Floats,
    partners: Ints,
) -> None:
    to_others = np.empty(len(centres))
    for a in range(start, stop):
        squared_distances(centres[a], columns, ZERO, to_others)
        count = counts[a]
        for b in range(len(centres)):
            to_others[b] *= count * counts[b] / (count + counts[b])
        to_others[a] = least = np.inf
        for b in range(len(centres)):
            if to_others[b] < least:
                least, partners[a] = to_others[b], b
        costs[a] = least
