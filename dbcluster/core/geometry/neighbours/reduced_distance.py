"""Reduced distances between points and boxes, `rdist` for short, as scikit-learn calls them.

A reduced distance ranks pairs as their distance does, and is cheaper to compute. It is the squared
straight-line distance for euclidean, cosine and haversine, and the distance itself for the rest.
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
    """Refuse points whose squared distances overflow, as no search can rank those."""
    if space.has_coordinates and max(space.points.max(), -space.points.min()) > _LARGEST:
        raise InputError(
            f"A feature goes beyond {_LARGEST:g}, too far to measure distances between rows. "
            'Scale the features, for example with "scale": "standard".'
        )


def rdist_table(space: Space) -> Floats | None:
    """The `table` for the kernels here. None means "squared", which numba compiles apart."""
    return None if space.metric in _SQUARED else space.table


@kernel
def to_distances(metric: int, rdists: Floats) -> Floats:
    """Turn reduced distances into distances, in place."""
    if metric in _SQUARED:
        for i in range(len(rdists)):
            rdists[i] = from_squared(metric, rdists[i])
    return rdists


def to_rdist(metric: int, distance: float) -> float:
    """The largest rdist that is within `distance`. Squaring could miss it by a rounding."""
    # A binary search over the bit patterns, which order floats from 0 as their values do.
    low, high = 0, int(np.float64(np.inf).view(np.int64))
    while high - low > 1:
        middle = (low + high) // 2
        if to_distances(metric, np.array([middle]).view(np.float64))[0] <= distance:
            low = middle
        else:
            high = middle
    return float(np.int64(low).view(np.float64))


@step
def point_rdists(
    metric: int, table: Floats | None, point: Floats, columns: Floats, start: int, out: Floats
) -> None:
    """Reduced distances to the rows of `columns` (points.T) from `start` on, to fill `out`."""
    if table is None:
        _pasted_squared_distances(point, columns, start, out)
    else:
        distances(metric, table, point, columns, start, out)


@step
def _separation(low_a: float, high_a: float, low_b: float, high_b: float) -> float:
    below, above = low_a - high_b, low_b - high_a
    apart = below if below > above else above
    return apart if apart > 0.0 else 0.0  # also for a missing value


@step
def box_rdist(
    metric: int,
    table: Floats | None,
    lows_a: Floats,
    highs_a: Floats,
    a: int,
    lows_b: Floats,
    highs_b: Floats,
    b: int,
) -> float:
    """The least rdist between boxes a and b, of which a may be a point.

    It adds up in the order of `point_rdists`, so no rounding can lift it above what it bounds.
    """
    total, weight, f, n_columns = 0.0, 0.0, 0, lows_b.shape[1]
    while table is None and f + 4 <= n_columns:
        p = _separation(lows_a[a, f], highs_a[a, f], lows_b[b, f], highs_b[b, f])
        q = _separation(lows_a[a, f + 1], highs_a[a, f + 1], lows_b[b, f + 1], highs_b[b, f + 1])
        r = _separation(lows_a[a, f + 2], highs_a[a, f + 2], lows_b[b, f + 2], highs_b[b, f + 2])
        s = _separation(lows_a[a, f + 3], highs_a[a, f + 3], lows_b[b, f + 3], highs_b[b, f + 3])
        total += (p * p + q * q) + (r * r + s * s)
        f += 4
    while f < n_columns:
        p = _separation(lows_a[a, f], highs_a[a, f], lows_b[b, f], highs_b[b, f])
        if table is None:
            total += p * p
        elif metric == GOWER:
            total += table[0, f] * (1.0 if p and table[1, f] else p)
            weight += table[0, f]
        else:
            total += p
        f += 1
    return total / weight if weight else total
