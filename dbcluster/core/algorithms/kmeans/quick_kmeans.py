"""Plain k-means (Lloyd 1982, with k-means++ starts) in one kernel, for many small fits.

The gap statistic and the checks of structure fit k-means again and again on about a thousand rows,
and a small table tries many starts. There, the real k-means would spend most of its time in Python,
on bookkeeping that pays off only for large tables.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Labels, Singles
from dbcluster.core.data.weights import NO_WEIGHTS, or_ones
from dbcluster.runtime.jit import fast_kernel, kernel

_MOST_STEPS = 25
_LEAST_GAIN = 1e-3  # the share of the WSS that a step must win, for another to follow
_FEW_SUMS = 32  # for which a vectorised pass each is quicker than one plain pass for all


class QuickFit(NamedTuple):
    labels: Labels
    wss: float
    centres: Floats


def quick_kmeans(
    points: Floats, k: int, n_starts: int, rng: np.random.Generator, weights: Floats = NO_WEIGHTS
) -> QuickFit:
    """The best of several starts. The points must lie around the origin."""
    unit = float(np.abs(points).max(initial=0)) or 1.0  # so that any scale fits in float32
    rows = (points / unit).astype(np.float32, order="C")
    own = or_ones(weights, len(rows)).astype(np.float32)
    labels, wss, centres = _best_fit(rows, rows.T.copy(), own, rng.random((n_starts, k, 3)))
    return QuickFit(labels, wss * unit * unit, centres.astype(np.float64) * unit)


@fast_kernel
def _best_fit(
    rows: Singles, columns: Singles, weights: Singles, draws: Floats
) -> tuple[Labels, float, Singles]:
    n_starts, k, _ = draws.shape
    best = np.zeros(len(rows), np.int32), np.inf, np.zeros((k, len(columns)), np.float32)
    for start in range(n_starts):
        centres = np.zeros((k, len(columns)), np.float32)
        _seed(rows, columns, weights, draws[start], centres)
        labels, wss = _lloyd(rows, columns, weights, centres)
        if wss < best[1]:
            best = labels, wss, centres
    return best


@fast_kernel
def _seed(
    rows: Singles, columns: Singles, weights: Singles, draws: Floats, centres: Singles
) -> None:
    """Each centre is the best of a few rows, drawn by squared distance to the centres so far."""
    errors, squares = weights.copy(), np.empty(len(rows), np.float32)
    for centre in range(len(centres)):
        total, chosen, least = 0.0, 0, np.inf
        for error in errors:
            total += float(error)
        for draw in draws[centre, : draws.shape[1] if centre else 1]:
            row, left = 0, draw * total - errors[0]
            while left >= 0 and row < len(rows) - 1:
                row += 1
                left -= errors[row]
            _squares_to(rows[row], columns, squares)
            remaining = 0.0
            for i in range(len(rows) if centre else 0):
                error = weights[i] * squares[i]
                remaining += error if error < errors[i] else errors[i]
            if remaining < least:
                chosen, least = row, remaining
        for f in range(len(columns)):
            centres[centre, f] = rows[chosen, f]
        _squares_to(rows[chosen], columns, squares)
        for i in range(len(rows)):
            error = weights[i] * squares[i]
            errors[i] = error if error < errors[i] or centre == 0 else errors[i]


@fast_kernel
def _lloyd(
    rows: Singles, columns: Singles, weights: Singles, centres: Singles
) -> tuple[Labels, float]:
    labels, wss = np.zeros(len(rows), np.int32), np.inf
    errors, squares = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    for _ in range(_MOST_STEPS):
        errors[:] = np.inf
        for centre in range(len(centres)):
            _squares_to(centres[centre], columns, squares)
            for i in range(len(rows)):
                is_nearer = squares[i] < errors[i]
                labels[i] = np.int32(centre) if is_nearer else labels[i]
                errors[i] = squares[i] if is_nearer else errors[i]
        before, wss = wss, 0.0
        for i in range(len(rows)):
            wss += float(weights[i] * errors[i])
        if before - wss <= _LEAST_GAIN * wss:
            break
        if not _move_to_means(_sums(rows, columns, weights, labels, len(centres)), centres):
            break
    return labels, wss


@fast_kernel
def _squares_to(point: Singles, columns: Singles, out: Singles) -> None:
    out[:] = 0
    for f in range(len(point)):
        value, column = point[f], columns[f]
        for i in range(len(out)):
            out[i] += (column[i] - value) * (column[i] - value)


@fast_kernel
def _sums(rows: Singles, columns: Singles, weights: Singles, labels: Labels, k: int) -> Singles:
    """Each cluster's weighted sum of rows, and last its weight."""
    sums = np.zeros((k, len(columns) + 1), np.float32)
    if k * len(columns) > _FEW_SUMS:
        for i in range(len(rows)):
            label, weight = np.uint32(labels[i]), weights[i]
            sums[label, len(columns)] += weight
            for f in range(len(columns)):
                sums[label, f] += weight * rows[i, f]
        return sums
    own = np.empty(len(rows), np.float32)
    for centre in range(k):
        size = np.float32(0)
        for i in range(len(rows)):
            own[i] = weights[i] * np.float32(labels[i] == np.int32(centre))
            size += own[i]
        sums[centre, len(columns)] = size
        for f in range(len(columns)):
            total = np.float32(0)
            for i in range(len(rows)):
                total += own[i] * columns[f, i]
            sums[centre, f] = total
    return sums


@kernel
def _move_to_means(sums: Singles, centres: Singles) -> bool:
    """Whether any centre moved. One that has no rows stays."""
    has_moved = False
    for centre in range(len(centres)):
        size = sums[centre, -1]
        for f in range(centres.shape[1] if size else 0):
            has_moved |= sums[centre, f] / size != centres[centre, f]
            centres[centre, f] = sums[centre, f] / size
    return has_moved
