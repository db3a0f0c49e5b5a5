"""Keeps the bounds when rows of unlike weights may not be split.

That is as hard as packing bins, so this is a heuristic. The best labels with split rows split fewer
rows than there are clusters, and each of those goes where most of it is. Where that breaks a bound,
the bound is drawn in and the problem solved again, so the labels are still those of some prices.
Only where the bounds are too narrow for that are single rows moved or swapped against the prices.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.bounded.transport import Transport
from dbcluster.core.data.arrays import Floats, Ints, Labels

_MOST_ROUNDS = 100
_CANDIDATES = 128  # rows on each side of a swap
_PARTNERS = 8  # clusters that are tried at a time, the nearest first


class Loads(NamedTuple):
    """What each row counts for and the bounds on a cluster's sum, all in whole units."""

    amounts: Ints
    fewest: int
    most: int

    def of(self, labels: Labels, k: int) -> Floats:
        return np.bincount(labels, self.amounts, k).astype(np.float64)

    def beyond(self, loads: Floats) -> Floats:
        """How far each load is above the bounds, or below them as a negative number."""
        return loads - np.clip(loads, self.fewest, self.most)


def whole_labels(
    points: Floats, loads: Loads, centres: Floats, prices: Floats
) -> tuple[Labels | None, Floats]:
    """Labels within the bounds, unless none are found, and the prices that come nearest to them."""
    k, total = len(centres), loads.amounts.sum()
    transport = Transport(points, loads.amounts, centres, prices)
    fewest, most = np.full(k, loads.fewest), np.full(k, loads.most)
    best = None
    for _ in range(_MOST_ROUNDS):
        labels = transport.solve(fewest, most)
        beyond = loads.beyond(loads.of(labels, k)).astype(np.int64)
        if not beyond.any():
            return labels, transport.prices
        if best is None or np.abs(beyond).sum() < best[0]:
            best = np.abs(beyond).sum(), labels, transport.prices
        middles = (fewest + most) // 2
        drawn_in = (
            np.minimum(fewest - beyond.clip(max=0), middles),
            np.maximum(most - beyond.clip(min=0), middles),
        )
        if (
            np.array_equal(drawn_in, (fewest, most))
            or not drawn_in[0].sum() <= total <= drawn_in[1].sum()
        ):
            break
        fewest, most = drawn_in
    assert best
    return _exchanged(points, loads, centres, best[2], best[1]), best[2]


def _exchanged(
    points: Floats, loads: Loads, centres: Floats, prices: Floats, labels: Labels
) -> Labels | None:
    """Moves or swaps rows between pairs of clusters, while that brings them nearer the bounds."""
    k, sums = len(centres), loads.of(labels, len(centres))
    members = np.split(
        np.argsort(labels, kind="stable"), np.bincount(labels, minlength=k).cumsum()[:-1]
    )

    def offers(a: int, b: int) -> tuple[Ints, Floats, Floats]:
        """The rows of a that could go to b, their amounts and costs. Row -1 is to send none."""
        rows = members[a]
        gaps = (2 * points[rows] - centres[a] - centres[b]) @ (centres[a] - centres[b])
        slacks = np.maximum(gaps + prices[b] - prices[a], 0)
        near = np.argsort(slacks * loads.amounts[rows], kind="stable")[:_CANDIDATES]
        near = np.union1d(near, np.argsort(slacks, kind="stable")[:_CANDIDATES])
        amounts = np.append(loads.amounts[rows[near]], 0.0)
        return np.append(rows[near], -1), amounts, amounts * np.append(slacks[near], 0)

    def best_exchange(a: int, b: int) -> tuple[float, int, int, int]:
        """Its cost for each unit that it mends, the partner, and the rows that go and come."""
        (going, sent, costs), (coming, received, other_costs) = offers(a, b), offers(b, a)
        net = received - sent[:, None]
        after = np.abs(loads.beyond(sums[a] + net)) + np.abs(loads.beyond(sums[b] - net))
        mended = after[-1, -1] - after
        # An exchange that mends next to nothing is not worth a row out of place.
        ratios = np.where(
            mended > 1e-3 * abs(beyond[a]),
            (costs[:, None] + other_costs + 1e-300) / np.maximum(mended, 1),
            np.inf,
        )
        i, j = np.unravel_index(ratios.argmin(), ratios.shape)
        return float(ratios[i, j]), b, int(going[i]), int(coming[j])

    def find(a: int) -> tuple[float, int, int, int] | None:
        nearest = np.argsort(((centres - centres[a]) ** 2).sum(axis=1), kind="stable")
        has_room = sums < loads.most if beyond[a] > 0 else sums > loads.fewest
        partners = nearest[has_room[nearest] & (nearest != a)].tolist()
        for start in range(0, len(partners), _PARTNERS):
            found = min(best_exchange(a, b) for b in partners[start : start + _PARTNERS])
            if found[0] < np.inf:
                return found
        return None

    for _ in range(_MOST_ROUNDS):
        beyond, is_stuck = loads.beyond(sums), True
        for a in np.flatnonzero(beyond).tolist():
            if beyond[a] and (found := find(a)):
                _, b, going, coming = found
                for row, old, new in (going, a, b), (coming, b, a):
                    if row >= 0:
                        members[old] = members[old][members[old] != row]
                        members[new], labels[row] = np.append(members[new], row), new
                        sums[old] -= loads.amounts[row]
                        sums[new] += loads.amounts[row]
                beyond, is_stuck = loads.beyond(sums), False
        if is_stuck:
            break
    return None if beyond.any() else labels
