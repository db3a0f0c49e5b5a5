"""Gaps between points and boxes.

A gap ranks pairs as their distance does and is cheaper: it is the squared straight-line
distance for euclidean, cosine and haversine, and the distance itself for the rest.
"""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.geometry.space import (
    COSINE,
    EUCLIDEAN,
    GOWER,
    HAVERSINE,
    Space,
    distances,
    from_squared,
    squared_distances,
)
from dbcluster.errors import InputError
from dbcluster.runtime.jit import inline, kernel, step

_LARGEST = 1e150
_SQUARED = (EUCLIDEAN, COSINE, HAVERSINE)
_pasted_squared_distances = inline(squared_distances.py_func)  # type: ignore[attr-defined]


def require_measurable(space: Space) -> None:
    """Refuse points whose gaps overflow, as no search can rank those."""
    if space.has_coordinates and max(space.points.max(), -space.points.min()) > _LARGEST:
        raise InputError(
            f"A feature goes beyond {_LARGEST:g}, too far to measure distances between rows. "
            'Scale the features, for example with "scale": "standard".'
        )


def gap_table(space: Space) -> Floats | None:
    """The `table` for the kernels here. None stands for squared gaps, and compiles to no calls."""
    return None if space.metric in _SQUARED else space.table


@kernel
def to_distances(metric: int, gaps: Floats) -> Floats:
    """Turn gaps into distances, in place."""
    if metric in _SQUARED:
        for i in range(len(gaps)):
            gaps[i] = from_squared(metric, gaps[i])
    return gaps


def widest_gap(metric: int, distance: float) -> float:
    """The last gap whose distance is at most `distance`. Squaring could miss it by a rounding."""
    # Floats from 0 are ordered as their bits are.
    low, high = 0, int(np.float64(np.inf).view(np.int64))
    while high - low > 1:
        middle = (low + high) // 2
        if to_distances(metric, np.array([middle]).view(np.float64))[0] <= distance:
            low = middle
        else:
            high = middle
    return float(np.int64(low).view(np.float64))


@step
def point_gaps(
    metric: int, table: Floats | None, point: Floats, columns: Floats, start: int, out: Floats
) -> None:
    """Gaps to places `start` onward of `columns`, as many as fill `out`."""
    if table is None:
        _pasted_squared_distances(point, columns, start, out)
    else:
        distances(metric, table, point, columns, start, out)


@step
def _side(low_a: float, high_a: float, low_b: float, high_b: float) -> float:
    below, above = low_a - high_b, low_b - high_a
    apart = below if below > above else above
    return apart if apart > 0.0 else 0.0  # also for a missing value


@step
def box_gap(
    metric: int,
    table: Floats | None,
    lows_a: Floats,
    highs_a: Floats,
    a: int,
    lows_b: Floats,
    highs_b: Floats,
    b: int,
) -> float:
    """The least gap between boxes a and b, of which a may be a point.

    It adds up in the order of `point_gaps`, so no rounding can put it above a gap that it bounds.
    """
    total, weight, f, n_columns = 0.0, 0.0, 0, lows_b.shape[1]
    while table is None and f + 4 <= n_columns:
        p = _side(lows_a[a, f], highs_a[a, f], lows_b[b, f], highs_b[b, f])
        q = _side(lows_a[a, f + 1], highs_a[a, f + 1], lows_b[b, f + 1], highs_b[b, f + 1])
        r = _side(lows_a[a, f + 2], highs_a[a, f + 2], lows_b[b, f + 2], highs_b[b, f + 2])
        s = _side(lows_a[a, f + 3], highs_a[a, f + 3], lows_b[b, f + 3], highs_b[b, f + 3])
        total += (p * p + q * q) + (r * r + s * s)
        f += 4
    while f < n_columns:
        p = _side(lows_a[a, f], highs_a[a, f], lows_b[b, f], highs_b[b, f])
        if table is None:
            total += p * p
        elif metric == GOWER:
            total += table[0, f] * (1.0 if p and table[1, f] else p)
            weight += table[0, f]
        else:
            total += p
        f += 1
    return total / weight if weight else total
