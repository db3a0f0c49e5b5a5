"""Keeps track of the slot with the least gap."""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.runtime.jit import kernel


@kernel
def new_ranking(gaps: Floats) -> Ints:
    """A knockout tournament of the slots. Entry 1 is the earliest with the least gap."""
    ranking = np.zeros(2 * len(gaps), np.int64)
    for slot in range(len(gaps)):
        ranking[len(gaps) + slot] = slot
    for match in range(len(gaps) - 1, 0, -1):
        _play(ranking, gaps, match)
    return ranking


@kernel
def rerank(ranking: Ints, gaps: Floats, slot: int) -> None:
    match = (len(gaps) + slot) // 2
    while match:
        _play(ranking, gaps, match)
        match //= 2


@kernel
def _play(ranking: Ints, gaps: Floats, match: int) -> None:
    a, b = ranking[2 * match], ranking[2 * match + 1]
    ranking[match] = a if gaps[a] < gaps[b] or (gaps[a] == gaps[b] and a < b) else b
