"""Keeps the few centres that moved far from sending every row back to a full search.

Measuring all rows against those centres alone is cheaper where there are many centres.

`steps` is how far each centre just moved, and `travel` a running bound for each cluster on how much
of its rows' margins the moves have used up. A row is searched again once that reaches its expiry.
"""

import math

import numpy as np

from dbcluster.core.algorithms.kmeans.screen import BLOCK, Screen, screen_block
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.geometry.space import squared_distance
from dbcluster.runtime.jit import fast_kernel

# Reading a row takes about as long as screening it against this many centres.
_READ_COST = 64
NO_MOVERS = np.empty(0, np.int64)


def far_movers(steps: Floats, labels: Labels, expiries: Floats, travel: Floats) -> Ints:
    """The centres, if any, that are cheaper to measure than to allow for."""
    k = len(steps)
    if k <= 2 * _READ_COST:
        return NO_MOVERS
    probes = slice(None, None, len(labels) // 256 + 1)
    slack = np.maximum(expiries[probes] - travel[labels[probes]], 1e-300)
    longest_first = np.argsort(-steps, kind="stable")
    sizes = np.linspace(0, k // 2, 17, dtype=np.int64)
    wear = steps[labels[probes]] + steps[longest_first[sizes], None]
    shares_due = (np.minimum(wear, slack) / slack).mean(axis=1)
    costs = shares_due * (_READ_COST + k) + np.where(sizes > 0, _READ_COST + sizes, 0)
    return longest_first[: sizes[np.argmin(costs)]]


@fast_kernel
def shorten_expiries(
    points: Floats,
    labels: Labels,
    expiries: Floats,
    travel: Floats,
    centres: Floats,
    movers: Ints,
    screen: Screen,
) -> None:
    """Cut each row's margin to what the `movers`, which `screen` holds, now leave of it."""
    rows = np.empty(BLOCK, np.int64)
    for start in range(0, len(points), BLOCK):
        size = min(BLOCK, len(points) - start)
        for i in range(size):
            rows[i] = start + i
        _, floors, places, lowest, second, _ = screen_block(points, rows[:size], screen)
        for i in range(size):
            row = np.uint64(start + i)
            label = np.uint32(labels[row])
            own = squared_distance(points, row, centres, label)
            other = floors[i] + (second[i] if movers[places[i]] == label else lowest[i])
            margin = math.sqrt(other) * screen.unit - math.sqrt(own) if other > 0 else 0.0
            expiries[row] = min(expiries[row], (travel[label] + margin) * (1 - 1e-10))
