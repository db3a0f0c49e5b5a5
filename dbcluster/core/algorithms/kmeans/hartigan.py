"""Passes of Hartigan's method, which improve a start on wide rows far sooner than Lloyd's steps.

Hartigan (1975), "Clustering Algorithms". Lloyd compares a row with a centre that the row itself has
pulled closer, and with many columns that pull is enough to keep it in a wrong cluster. Hartigan
compares the true changes in the squared error: leaving a cluster of n rows saves n / (n - 1) of the
squared distance, and joining one costs n / (n + 1) of it.

Here the means are updated after each batch of rows rather than each row, so that a batch's
distances are one matrix product. It all runs on a float32 copy, as a start need not be exact.
"""

import numpy as np

from dbcluster.core.algorithms.kmeans.nearest_centre import BLOCK_ROWS, column_medians
from dbcluster.core.data.arrays import Floats, Ints, Labels, Singles
from dbcluster.core.data.progress import Progress
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.simd import SINGLE_LANES, aligned_zeros, multiply
from dbcluster.runtime.threads import map_ranges

_MOST_PASSES = 20
_BATCHES = 12  # in a pass
_FEW_MOVES = 0.05  # of the rows; a pass with fewer is the last
_FARTHEST = 1e12  # an outlier is drawn in to here, so that its square fits in float32


def hartigan_means(
    points: Floats, seeds: Floats, rng: np.random.Generator, progress: Progress
) -> Floats:
    """Each seed stays in its cluster as one more row, so that none is ever empty."""
    origin = column_medians(seeds)
    spans = np.abs(seeds - origin).max(axis=1)
    unit = np.median(spans[spans > 0]) if spans.any() else 1.0
    rows = _as_singles(points, rng.permutation(len(points)), origin, unit)
    sums = _as_singles(seeds, np.arange(len(seeds)), origin, unit).astype(np.float64)
    counts, labels = np.ones(len(seeds)), np.full(len(rows), -1, np.int32)

    def move(batch: Singles, own: Labels) -> int:
        panels, norms = _mean_panels(sums, counts)

        def choose(start: int, stop: int) -> Labels:
            return _cheapest_clusters(batch[start:stop], own[start:stop], panels, norms, counts)

        chosen = np.concatenate(map_ranges(choose, len(batch), BLOCK_ROWS))
        return _move_rows(batch, chosen, own, sums, counts)

    batches = [np.array_split(each, min(_BATCHES, len(rows))) for each in (rows, labels)]
    for done in range(_MOST_PASSES):
        n_moved = sum(map(move, *batches))
        progress((done + 1) / _MOST_PASSES)
        if n_moved < _FEW_MOVES * len(rows):
            break
    return origin + unit * sums / counts[:, None]


def _as_singles(points: Floats, order: Ints, origin: Floats, unit: float) -> Singles:
    out = np.empty((len(order), len(origin)), np.float32)

    def convert(start: int, stop: int) -> None:
        _convert(points, order[start:stop], origin, 1 / unit, out[start:stop])

    map_ranges(convert, len(order), 1 + 2**19 // len(origin))
    return out


@fast_kernel
def _convert(points: Floats, order: Ints, origin: Floats, scale: float, out: Singles) -> None:
    for i in range(len(order)):
        row = np.uint64(order[i])
        for f in range(len(origin)):
            value = (points[row, f] - origin[f]) * scale
            value = value if value < _FARTHEST else _FARTHEST
            out[i, f] = value if value > -_FARTHEST else -_FARTHEST


@fast_kernel
def _mean_panels(sums: Floats, counts: Floats) -> tuple[Singles, Singles]:
    """The means as columns, in panels that are one vector wide, and their squared lengths."""
    k, n_columns = sums.shape
    n_panels = (k + SINGLE_LANES - 1) // SINGLE_LANES
    panels = aligned_zeros(n_panels * n_columns, SINGLE_LANES, np.float32)
    norms = np.empty(k, np.float32)
    for j in range(k):
        panel, lane = panels[j // SINGLE_LANES * n_columns :], np.uint64(j % SINGLE_LANES)
        scale, norm = 1 / counts[j], 0.0
        for f in range(n_columns):
            norm += (sums[j, f] * scale) ** 2
        for f in range(n_columns):
            panel[f, lane] = sums[j, f] * scale
        norms[j] = norm
    return panels.reshape(n_panels, n_columns, SINGLE_LANES), norms


@fast_kernel
def _cheapest_clusters(
    rows: Singles, own: Labels, panels: Singles, norms: Singles, counts: Floats
) -> Labels:
    """Where each row adds least to the squared error. A label of -1 is no cluster."""
    products = aligned_zeros(len(rows), len(counts), np.float32)
    for p in range(len(panels)):
        multiply(rows, panels[p], products, p * SINGLE_LANES)
    to_join, costs = np.empty(len(counts), np.float32), np.empty(len(counts), np.float32)
    for j in range(len(counts)):
        to_join[j] = counts[j] / (counts[j] + 1)
    # Positive floats are in the order of their bits, and the least of whole numbers vectorises.
    bits, chosen = costs.view(np.int32), np.empty(len(rows), np.int32)
    for i in range(len(rows)):
        norm = np.float32(0)
        for f in range(rows.shape[1]):
            norm += rows[i, f] * rows[i, f]
        for j in range(len(counts)):
            costs[j] = abs(norm + norms[j] - products[i, j] - products[i, j]) * to_join[j]
        if own[i] >= 0:
            costs[own[i]] *= (counts[own[i]] + 1) / (counts[own[i]] - 1)
        least = np.int64(2**63 - 1)
        for j in range(len(counts)):
            least = min(least, np.int64(bits[j]) << 32 | j)
        chosen[i] = least & 0xFFFFFFFF
    return chosen


@fast_kernel
def _move_rows(rows: Singles, chosen: Labels, labels: Labels, sums: Floats, counts: Floats) -> int:
    n_moved = 0
    for i in range(len(rows)):
        if chosen[i] != labels[i]:
            for j, sign in ((labels[i], -1.0), (chosen[i], 1.0)):
                if j >= 0:
                    counts[j] += sign
                    for f in range(rows.shape[1]):
                        sums[np.uint32(j), f] += sign * rows[i, f]
            labels[i] = chosen[i]
            n_moved += 1
    return n_moved
