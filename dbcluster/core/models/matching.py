"""Decides which of a refit's clusters carry on which of the earlier segments.

There are two kinds of evidence. Rows that both versions labelled show where a segment's people
went. The labels that the earlier version would give to a cluster's rows show whose place it has.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

# Rows by (earlier segment id, cluster). None stands for noise, or for no earlier segment.
Flows = Mapping[tuple[int | None, int | None], float]

_DOMINANCE = 2  # an heir's flow is this many times any rival's
_NOTABLE = 0.1  # the least share of a segment or cluster that links the two
_TRACEABLE = 0.3  # with this share of its rows in both versions, they speak for the rest
_SAME = 0.8  # a cluster and a segment that each hold this share of the other are the same


@dataclass(frozen=True)
class Lineage:
    segment_id: int
    cluster: int | None  # None for a retired segment
    event: str
    related: list[int]


def match_refit(
    shared: Flows,
    place: Callable[[], Flows],
    sizes: Mapping[int | None, int],
    old_sizes: Mapping[int, float],
    next_id: int,
) -> list[Lineage]:
    """`place` gives the flows by position, and is called only if the shared rows leave doubt."""
    clusters = sorted(filter(None, sizes))
    unknown = set(untraceable(shared, sizes))
    is_clear = not unknown and len(_same_pairs(shared)) == len(clusters)
    placed = {} if is_clear else place()
    of_unknown = {(old, new): count for (old, new), count in placed.items() if new in unknown}
    flows = estimate_flows(shared, of_unknown, sizes, old_sizes)
    lineages = match_segments(flows, old_sizes, clusters, next_id)

    # A segment whose place a cluster fills exactly goes on there, however many people came and
    # went. Only a group that has all but wholly left takes its name along, or brings its own.
    heir_of = {each.segment_id: each.cluster for each in lineages if each.segment_id < next_id}
    heirs = set(heir_of.values())
    traced, _ = _totals(shared)
    in_place = {
        old: new
        for old, new in _same_pairs(estimate_flows({}, placed, sizes, old_sizes)).items()
        if heir_of[old] != new
        and (
            shared.get((old, new), 0) >= _NOTABLE * traced[old] > 0
            or (heir_of[old] is None and new not in heirs and new not in unknown)
        )
    }
    if not in_place:
        return lineages
    taken = set(in_place.values())
    rest = {
        pair: n for pair, n in flows.items() if pair[0] not in in_place and pair[1] not in taken
    }
    rest |= {(old, new): max(sizes[new], old_sizes[old]) for old, new in in_place.items()}
    return match_segments(rest, old_sizes, clusters, next_id)


def untraceable(shared: Flows, sizes: Mapping[int | None, int]) -> list[int | None]:
    """The clusters that share too few rows with the earlier version to be matched by them."""
    _, known = _totals(shared)
    return [cluster for cluster, size in sizes.items() if known[cluster] < _TRACEABLE * size]


def estimate_flows(
    shared: Flows, placed: Flows, sizes: Mapping[int | None, int], old_sizes: Mapping[int, float]
) -> Flows:
    """Where each cluster's rows came from, scaled up to its size.

    `shared` counts the rows that both versions labelled. `placed` is where the earlier version
    puts a sample of each untraceable cluster's rows, and is empty if it can't place them.
    """
    traced, known = _totals(shared)
    _, sampled = _totals(placed)
    flows: dict[tuple[int | None, int | None], float] = defaultdict(float)
    for (old, new), count in shared.items():
        if not sampled[new]:
            speaks = known[new] >= _NOTABLE * sizes[new]
            flows[old if speaks else None, new] += count * sizes[new] / known[new]
    for (old, new), count in placed.items():
        # Newcomers beside a segment are not that segment while its own rows are elsewhere.
        is_elsewhere = (
            old is not None
            and traced[old] >= _TRACEABLE * old_sizes[old]
            and shared.get((old, new), 0) < _NOTABLE * traced[old]
        )
        flows[None if is_elsewhere else old, new] += count * sizes[new] / sampled[new]
    return flows


def match_segments(
    flows: Flows, old_sizes: Mapping[int, float], clusters: Sequence[int], next_id: int
) -> list[Lineage]:
    """`old_sizes` are the rows that each earlier segment would have now, had nothing changed."""
    leaving: dict[int | None, dict[int | None, float]] = defaultdict(dict)
    arriving: dict[int | None, dict[int | None, float]] = defaultdict(dict)
    for (old, new), count in flows.items():
        leaving[old][new] = arriving[new][old] = count
    # A few leftover rows of a segment that has all but gone link it to nothing.
    alive = {
        old for old, size in old_sizes.items() if sum(leaving[old].values()) >= _NOTABLE * size
    }
    goes_to = {old: _notable(leaving[old]) for old in alive}
    mostly_to = {old: _majority(leaving[old]) for old in alive}

    lineages = []
    for cluster in clusters:
        main = _majority(arriving[cluster])
        absorbed = sorted(
            old for old in alive & arriving[cluster].keys() if mostly_to[old] == cluster
        )
        inherits = (
            main in absorbed
            and _dominates(main, arriving[cluster])
            and _dominates(cluster, leaving[main])
        )
        if len(absorbed) > 1:
            event, related = "merged", absorbed
        elif inherits:
            event, related = "continued", []
        elif main in alive and len(goes_to[main]) > 1 and cluster in goes_to[main]:
            event, related = "split", [main]
        else:
            event, related = "new", [old for old in _notable(arriving[cluster]) if old in alive]
        lineages.append(Lineage(main if inherits and main else next_id, cluster, event, related))
        next_id += not inherits

    segment_of = {lineage.cluster: lineage.segment_id for lineage in lineages}
    return lineages + [
        Lineage(old, None, "retired", sorted(segment_of[new] for new in goes_to.get(old, [])))
        for old in sorted(old_sizes.keys() - segment_of.values())
    ]


def _same_pairs(flows: Flows) -> dict[int, int]:
    """By segment, the cluster that is much the same rows."""
    by_old, by_new = _totals(flows)
    return {
        old: new
        for (old, new), count in flows.items()
        if old and new and count >= _SAME * max(by_old[old], by_new[new])
    }


def _totals(flows: Flows) -> tuple[Mapping[int | None, float], Mapping[int | None, float]]:
    """By earlier segment, and by cluster."""
    by_old: dict[int | None, float] = defaultdict(float)
    by_new: dict[int | None, float] = defaultdict(float)
    for (old, new), count in flows.items():
        by_old[old] += count
        by_new[new] += count
    return by_old, by_new


def _majority(counts: Mapping[int | None, float]) -> int | None:
    total = sum(counts.values())
    return next((name for name, count in counts.items() if 2 * count > total), None)


def _dominates(winner: int | None, counts: Mapping[int | None, float]) -> bool:
    rivals = (count for name, count in counts.items() if name not in (winner, None))
    return counts[winner] >= _DOMINANCE * max(rivals, default=0)


def _notable(counts: Mapping[int | None, float]) -> list[int]:
    least = _NOTABLE * sum(counts.values())
    return sorted(name for name, count in counts.items() if name is not None and count >= least)
