"""Greedy k-means++."""

import math

import numpy as np

from dbcluster.core.algorithms.kmeans.rows import Rows
from dbcluster.core.algorithms.kmeans.screen import middle
from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.progress import Progress
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.threads import map_ranges

_MOST_PER_ROUND = 16


def kmeans_plus_plus(rows: Rows, k: int, rng: np.random.Generator, progress: Progress) -> Floats:
    """Each centre is the best of a few rows, drawn by squared distance to the centres so far."""
    weights = rows.every_weight()
    points = rows.points - middle(rows.points[:: len(weights) // 32 + 1])
    norms = np.einsum("ij,ij->i", points, points)
    errors = np.full(len(points), np.inf)
    chosen: list[int] = []
    while len(chosen) < k:
        # One matrix product serves several centres, while each changes the odds but little.
        n_new = 1 + min(len(chosen) // 8, (k - len(chosen)) // 8, _MOST_PER_ROUND - 1)
        n_trials = 2 + int(math.log(k)) if chosen else 1
        odds = np.cumsum(weights * errors if chosen else weights)
        drawn = np.searchsorted(odds, rng.random(n_new * n_trials) * odds[-1])
        products = _products(points[drawn], points)
        for first in range(0, len(drawn), n_trials):
            trials = slice(first, first + n_trials)
            best = _add_best(products[trials], norms[drawn[trials]], norms, weights, errors)
            chosen.append(drawn[first + best])
        progress(len(chosen) / k)
    return rows.points[chosen]


def _products(trials: Floats, points: Floats) -> Floats:
    out = np.empty((len(trials), len(points)))

    def multiply(start: int, stop: int) -> None:
        np.matmul(trials, points[start:stop].T, out=out[:, start:stop])

    map_ranges(multiply, len(points), max(512, 2**23 // trials.size))
    return out


@fast_kernel
def _add_best(
    products: Floats, trial_norms: Floats, norms: Floats, weights: Floats, errors: Floats
) -> int:
    """Find the trial that leaves the least error, and lower `errors` to what it leaves."""
    best, least = 0, np.inf
    for trial in range(len(products)):
        total = 0.0
        for i in range(len(errors)):
            squared = norms[i] + trial_norms[trial] - 2 * products[trial, i]
            total += weights[i] * (squared if squared < errors[i] else errors[i])
        if total < least:
            best, least = trial, total
    for i in range(len(errors)):
        squared = norms[i] + trial_norms[best] - 2 * products[best, i]
        squared = squared if squared > 0 else 0.0
        errors[i] = squared if squared < errors[i] else errors[i]
    return best
