"""Passes of Hartigan's method, which improve a start on wide rows far sooner than Lloyd's steps.

Hartigan (1975), "Clustering Algorithms". Lloyd compares a row with a centre that the row itself has
pulled closer, and with many columns that pull is enough to keep it in a wrong cluster. Hartigan
compares the true changes in the squared error: leaving a cluster of n rows saves n / (n - 1) of the
squared distance, and joining one costs n / (n + 1) of it.

Here the means are updated after each batch of rows rather than each row, so that a batch's
distances are one matrix product.
"""

import numpy as np

from dbcluster.core.algorithms.kmeans.nearest_centre import (
    BLOCK_ROWS,
    Float32Centres,
    column_medians,
    distance_bounds,
    float32_centres,
)
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.progress import Progress
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_ranges

_MOST_PASSES = 10
_BATCHES = 12  # in a pass
_FEW_MOVES = 0.03  # of the rows; a pass with fewer is the last


def hartigan_means(
    points: Floats, seeds: Floats, rng: np.random.Generator, progress: Progress
) -> Floats:
    """Each seed stays in its cluster as one more row, so that none is ever empty."""
    origin, order = column_medians(seeds), rng.permutation(len(points))
    sums, counts = seeds - origin, np.ones(len(seeds))
    labels = np.full(len(points), -1, np.int32)

    def move(batch: Ints) -> int:
        centres32 = float32_centres(origin + sums / counts[:, None], origin)

        def choose(start: int, stop: int) -> Labels:
            return _cheapest_clusters(points, batch[start:stop], labels, counts, centres32)

        chosen = np.concatenate(map_ranges(choose, len(batch), BLOCK_ROWS))
        return _move_rows(points, batch, chosen, origin, labels, sums, counts)

    for done in range(_MOST_PASSES):
        n_moved = sum(map(move, np.array_split(order, min(_BATCHES, len(order)))))
        progress((done + 1) / _MOST_PASSES)
        if n_moved < _FEW_MOVES * len(points):
            break
    return origin + sums / counts[:, None]


@kernel
def _cheapest_clusters(
    points: Floats, rows: Ints, labels: Labels, counts: Floats, centres32: Float32Centres
) -> Labels:
    """Where each row adds least to the squared error. A label of -1 is no cluster."""
    scores, row_terms, best, _, _, _ = distance_bounds(points, rows, centres32)
    own, least = np.empty(len(rows), np.int32), np.empty(len(rows))
    for i in range(len(rows)):
        own[i], least[i] = labels[rows[i]], np.inf
    for j in range(len(counts)):
        to_stay, to_join = counts[j] / (counts[j] - 1), counts[j] / (counts[j] + 1)
        for i in range(len(rows)):
            cost = (scores[j, i] + row_terms[i]) * (to_stay if own[i] == j else to_join)
            best[i] = j if cost < least[i] else best[i]
            least[i] = cost if cost < least[i] else least[i]
    return best


@kernel
def _move_rows(
    points: Floats,
    rows: Ints,
    chosen: Labels,
    origin: Floats,
    labels: Labels,
    sums: Floats,
    counts: Floats,
) -> int:
    n_moved = 0
    for i in range(len(rows)):
        row = rows[i]
        if chosen[i] != labels[row]:
            for j, sign in ((labels[row], -1.0), (chosen[i], 1.0)):
                if j >= 0:
                    counts[j] += sign
                    for f in range(len(origin)):
                        sums[j, f] += sign * (points[row, f] - origin[f])
            labels[row] = chosen[i]
            n_moved += 1
    return n_moved
