"""Gaps between points and boxes.

A gap ranks pairs as their distance does and is cheaper: it is the squared straight-line
distance for euclidean, cosine and haversine, and the distance itself for the rest.
"""

import numpy as np

from dbcluster.core.arrays import Floats
from dbcluster.core.neighbours.kdtree import AFTER, KdTree
from dbcluster.core.space import (
    COSINE,
    EUCLIDEAN,
    HAVERSINE,
    distances,
    from_squared,
    squared_distances,
)
from dbcluster.jit import inline, kernel


@kernel
def _is_squared(metric: int) -> bool:
    return (metric == EUCLIDEAN) | (metric == COSINE) | (metric == HAVERSINE)


@kernel
def to_distances(metric: int, gaps: Floats) -> Floats:
    """Turn gaps into distances, in place."""
    if _is_squared(metric):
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


@kernel
def point_gaps(
    metric: int, table: Floats, point: Floats, columns: Floats, start: int, out: Floats
) -> None:
    """Gaps to places `start` onward of `columns`, as many as fill `out`."""
    if _is_squared(metric):
        squared_distances(point, columns, start, out)
    else:
        distances(metric, table, point, columns, start, out)


@kernel
def copy_points(columns: Floats, start: int, stop: int, out: Floats) -> None:
    for f in range(len(columns)):
        for i in range(stop - start):
            out[i, f] = columns[f, start + i]


@inline
def is_leaf(tree: KdTree, node: int) -> bool:
    return tree.nodes[node, AFTER] == node + 1


@kernel
def _side(low_a: float, high_a: float, low_b: float, high_b: float) -> float:
    below, above = low_a - high_b, low_b - high_a
    apart = below if below > above else above
    return apart if apart > 0.0 else 0.0


@kernel
def box_gap(
    metric: int, lows_a: Floats, highs_a: Floats, a: int, lows_b: Floats, highs_b: Floats, b: int
) -> float:
    """The least gap between boxes a and b, of which a may be a point.

    It adds up in the order of `point_gaps`, so no rounding can put it above a gap that it bounds.
    """
    total, f, n_columns = 0.0, 0, lows_b.shape[1]
    is_squared = _is_squared(metric)
    while is_squared and f + 4 <= n_columns:
        p = _side(lows_a[a, f], highs_a[a, f], lows_b[b, f], highs_b[b, f])
        q = _side(lows_a[a, f + 1], highs_a[a, f + 1], lows_b[b, f + 1], highs_b[b, f + 1])
        r = _side(lows_a[a, f + 2], highs_a[a, f + 2], lows_b[b, f + 2], highs_b[b, f + 2])
        s = _side(lows_a[a, f + 3], highs_a[a, f + 3], lows_b[b, f + 3], highs_b[b, f + 3])
        total += (p * p + q * q) + (r * r + s * s)
        f += 4
    while f < n_columns:
        p = _side(lows_a[a, f], highs_a[a, f], lows_b[b, f], highs_b[b, f])
        total += p * p if is_squared else p
        f += 1
    return total


@inline
def node_gap(tree: KdTree, a: int, b: int) -> float:
    return box_gap(tree.metric, tree.lows, tree.highs, a, tree.lows, tree.highs, b)


@inline
def gap_to_node(tree: KdTree, points: Floats, i: int, node: int) -> float:
    return box_gap(tree.metric, points, points, i, tree.lows, tree.highs, node)


@inline
def node_span(tree: KdTree, a: int, b: int) -> float:
    """The most that a gap between rows of two nodes can be."""
    span = box_gap(tree.metric, tree.highs, tree.lows, a, tree.highs, tree.lows, b)
    return span if tree.lows.shape[1] else np.inf
