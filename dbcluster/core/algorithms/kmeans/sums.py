"""Running totals of each cluster's rows, and the chunk kernel that keeps them up to date.

A cluster's totals are one row: the sums of x - anchor, then of |x - anchor|^2, then the count.
Its anchor is a fixed place near it, so an offset in the data costs no precision.
"""

import numpy as np

from dbcluster.core.algorithms.kmeans.nearest import nearest_in_block
from dbcluster.core.algorithms.kmeans.screen import BLOCK, Screen
from dbcluster.core.data.arrays import Floats, Labels
from dbcluster.runtime.jit import fast_kernel, inline

SQUARES, COUNT = -2, -1


@fast_kernel
def assign_chunk(
    points: Floats,
    labels: Labels,
    expiries: Floats,
    travel: Floats,
    centres: Floats,
    screen: Screen,
    weights: Floats,
    anchors: Floats,
    changes: Floats,
) -> int:
    """Relabel the rows, add the change in totals to `changes`, and count the rows that moved.

    A label holds until its cluster's `travel` reaches the row's expiry, so most rows are not
    read. A label of -1 is no cluster, and no `weights` means 1 each.
    """
    due = np.empty(BLOCK, np.int64)
    moved = row = 0
    while row < len(points):
        n_due = 0
        while row < len(points) and n_due < BLOCK:
            due[np.uint64(n_due)] = row
            n_due += not expiries[np.uint64(row)] > travel[labels[np.uint64(row)]]
            row += 1
        if n_due == 0:
            break
        nearest, margins = nearest_in_block(points, due[:n_due], centres, screen)
        for i in range(n_due):
            at, new = np.uint64(due[i]), np.uint32(nearest[i])
            old = labels[at]
            expiries[at] = (travel[new] + margins[i]) * (1 - 1e-10)
            if new != old:
                weight = weights[at] if len(weights) else 1.0
                _add_row(points, at, weight, anchors, new, changes)
                if old >= 0:
                    _add_row(points, at, -weight, anchors, np.uint32(old), changes)
                labels[at] = new
                moved += 1
    return moved


@inline
def _add_row(
    points: Floats, row: np.uint64, weight: float, anchors: Floats, j: np.uint32, totals: Floats
) -> None:
    n_columns = points.shape[1]
    squared = 0.0
    for f in range(n_columns):
        gap = points[row, f] - anchors[j, f]
        totals[j, f] += weight * gap
        squared += gap * gap
    totals[j, n_columns] += weight * squared
    totals[j, n_columns + 1] += weight


@fast_kernel
def squared_error(totals: Floats, anchors: Floats, centres: Floats) -> tuple[float, float]:
    """The rows' summed squared distances to their clusters' centres, and to their anchors."""
    error = squares = 0.0
    for j in range(len(centres)):
        squares += totals[j, SQUARES]
        count = totals[j, COUNT]
        for f in range(centres.shape[1]):
            gap = centres[j, f] - anchors[j, f]
            error += gap * (count * gap - 2 * totals[j, f])
    return error + squares, squares
