"""The rows on which the silhouette and the Dunn index are estimated, where all would take too long.

It is a stratified sample: small clusters and heavy rows are drawn more often, and each row is
weighted by the inverse of its chance (Horvitz and Thompson 1952).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dbcluster.core.data.arrays import NOISE, Bools, Floats, Ints, Labels
from dbcluster.core.data.counting import cluster_sizes, cluster_weights
from dbcluster.core.data.weights import or_ones, take_weights
from dbcluster.core.evaluation.distance_tiles import uses_products
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options
from dbcluster.runtime.rowwise import map_rows, per_row
from dbcluster.runtime.spill import allocate

EXACT_ROWS = 20_000
_NARROW = 32  # columns whose matrix product costs as much as the rest of the work on a pair
_LEAST_SCORED = 2000
# b is the least of k - 1 estimated means, and so reads low unless each has enough rows behind it.
_TARGETS_PER_CLUSTER = 64
_SMALL_CLUSTER_ROWS = 40


@dataclass(frozen=True)
class Sample:
    """The `scored` rows get a silhouette, from their distances to all of `rows`."""

    rows: Ints
    scored: Bools
    weights: Floats  # of the table's rows that each stands for
    is_whole: bool


def whole(labels: Labels, weights: Floats) -> Sample:
    rows = np.flatnonzero(labels != NOISE)
    own = or_ones(take_weights(weights, rows), len(rows))
    return Sample(rows, np.ones(len(rows), dtype=bool), own, True)


def draw_sample(space: Space, labellings: Sequence[Labels], options: Options) -> Sample:
    """A sample that holds every cluster of every labelling. They share their noise rows."""
    n_members = int(np.count_nonzero(labellings[0] != NOISE))
    most = {"auto": _most_exact_rows(space), "exact": math.inf, "sampled": _LEAST_SCORED}
    if n_members <= most[options.silhouette]:
        return whole(labellings[0], space.weights)

    sizes = [cluster_sizes(labels) for labels in labellings]
    n_scored, n_targets = _affordable_rows(space, max(map(len, sizes)))
    draws = np.random.default_rng(options.seed).random(out=allocate(space.n_rows))
    masses = sizes[0].astype(np.float64)
    if space.is_weighted:
        masses = cluster_weights(labellings[0], space.weights, len(masses))
        mean_weights = masses / sizes[0]

        def favour(weights: Floats, labels: Labels) -> Floats:
            """By which a row's chance is multiplied."""
            return (1 + weights / mean_weights[labels]) / 2

        draws = per_row(lambda own, *rest: own / favour(*rest), draws, space.weights, labellings[0])
    rows, chances = _select(draws, labellings, sizes, n_targets, at_least=16)
    scored_rows, _ = _select(draws, labellings, sizes, n_scored, at_least=1)

    clusters = labellings[0][rows]
    own = or_ones(take_weights(space.weights, rows), len(rows))
    chances = np.minimum(1, chances * favour(own, clusters) if space.is_weighted else chances)
    weights = (masses / np.bincount(clusters, own / chances))[clusters] * own / chances
    return Sample(rows, np.isin(rows, scored_rows), weights, len(scored_rows) == n_members)


def _most_exact_rows(space: Space) -> float:
    """`EXACT_ROWS` of narrow rows, and as many wide ones as take the same time."""
    cost = space.points.shape[1] * (1 if uses_products(space) else 4)
    return max(_LEAST_SCORED, EXACT_ROWS * math.sqrt(min(1, 2 * _NARROW / (_NARROW + cost))))


def _affordable_rows(space: Space, k: int) -> tuple[int, int]:
    """How many rows to score and how many to draw, for about the same work at any width."""
    cost = space.points.shape[1] * (1 if uses_products(space) else 8)
    side = max(_LEAST_SCORED, math.isqrt(int(2.5e7 / (1 + cost / 160))))
    n_targets = min(max(side, _TARGETS_PER_CLUSTER * k), 3 * side)
    return n_targets - math.isqrt(n_targets**2 - side**2), n_targets


def _select(
    draws: Floats, labellings: Sequence[Labels], sizes: list[Ints], n_rows: int, at_least: int
) -> tuple[Ints, Floats]:
    """About `n_rows` rows, with more from small clusters, and the limit on each one's draw."""
    chosen = np.zeros(len(draws), dtype=bool)
    chances = []
    for labels, size in zip(labellings, sizes, strict=True):
        quota = np.clip(n_rows / len(size), at_least, _SMALL_CLUSTER_ROWS)
        chance = np.maximum(n_rows / size.sum(), quota / size)
        chances.append(chance)
        drawn = map_rows(partial(_drawn, np.append(chance, 0)), range(len(draws)), draws, labels)
        rows = np.concatenate(drawn)
        chosen[rows] = True
        needed = min(2, at_least)
        short = np.bincount(labels[rows], minlength=len(size)) < np.minimum(size, needed)
        if short.any():
            chosen[_lowest_draws(draws, labels, short, needed)] = True
    rows = np.flatnonzero(chosen)
    by_row = [chance[labels[rows]] for labels, chance in zip(labellings, chances, strict=True)]
    return rows, np.max(by_row, axis=0)


def _drawn(chances: Floats, rows: range, draws: Floats, labels: Labels) -> Ints:
    candidates = np.flatnonzero(draws < chances.max())
    return rows.start + candidates[draws[candidates] < chances[labels[candidates]]]


def _lowest_draws(draws: Floats, labels: Labels, wanted: Bools, count: int) -> Ints:
    """The `count` rows of lowest draw in each wanted cluster."""
    rows = np.flatnonzero(np.append(wanted, False)[labels])
    rows = rows[np.lexsort((draws[rows], labels[rows]))]
    clusters = labels[rows]
    lowest: Ints = rows[np.arange(len(rows)) - np.searchsorted(clusters, clusters) < count]
    return lowest
