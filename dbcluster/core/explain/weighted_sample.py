"""A stratified sample of the rows, sorted by each of the columns that tell clusters apart.

Every cluster gets about as many sampled rows as any other, and each row is weighted by the number
of rows that it stands for. Descriptions, keywords and rules are all found on these rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.numbers import known_range
from dbcluster.core.explain.cluster_rows import ClusterRows, offsets_of
from dbcluster.core.explain.effect_sizes import Contrast
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_items

_SAMPLE_ROWS = 12_000
_LEAST_PER_CLUSTER, _MOST_PER_CLUSTER = 24, 1_000

# How many columns each cluster puts forward: the first of these counts at which all clusters
# together use at most `_FEW_COLUMNS`, since each column in use must be sorted.
_CANDIDATES = (16, 10, 6)
_FEW_COLUMNS = 64


class WeightedSample(NamedTuple):
    """Sampled rows, cluster by cluster. The first four arrays have shape (columns, rows)."""

    values: Floats  # NaN where missing
    ranks: Ints  # among the distinct values
    order: Ints  # rows by value, the missing last
    ascending: Floats  # their values, with infinity for the missing
    n_categories: Ints  # 0 for a column that has an order
    weights: Floats  # how many rows each stands for
    starts: Ints  # where each cluster's rows begin


def shortlist(contrasts: Sequence[Contrast]) -> tuple[list[Contrast], Ints]:
    """The columns worth a closer look, and each cluster's own among them, the best first."""
    promise = np.array(
        [
            _promise(each.effects, each.spreads, each.has_few_values, each.missing_effects)
            for each in contrasts
        ]
    )
    ranked = (-promise.T).argsort(axis=1, kind="stable")
    for count in _CANDIDATES:
        best = ranked[:, :count]
        [used] = np.bincount(best.ravel()).nonzero()
        if len(used) <= _FEW_COLUMNS:
            break
    return [contrasts[position] for position in used.tolist()], used.searchsorted(best)


@kernel
def _promise(effects: Floats, spreads: Floats, has_few: Bools, missing_effects: Floats) -> Floats:
    """By cluster: its largest effect in a column, and more where it is narrow or has no value."""
    promise = missing_effects.copy()
    for cluster, spread in enumerate(spreads):
        low, high = known_range(effects[cluster])
        if not has_few[cluster]:
            promise[cluster] += max(-low, high) + (1 - spread if spread < 1 else 0.0)
    return promise


def sample_counts(clusters: ClusterRows) -> Ints:
    """An equal share for each cluster, and more for one that holds much of the table."""
    equal = min(max(_SAMPLE_ROWS // clusters.k, _LEAST_PER_CLUSTER), _MOST_PER_CLUSTER)
    by_size = clusters.sizes * (_SAMPLE_ROWS // 2) // len(clusters.labels)
    return np.minimum(np.maximum(equal, by_size), clusters.sample_sizes)


def draw_sample(contrasts: Sequence[Contrast], clusters: ClusterRows) -> WeightedSample:
    counts = sample_counts(clusters)
    rows = clusters.sample(counts)
    return sorted_sample(
        np.array([each.column.values[rows] for each in contrasts]),
        np.array([len(each.column.categories) for each in contrasts]),
        (clusters.sizes / np.maximum(counts, 1)).repeat(counts),
        offsets_of(counts),
    )


def by_row_weight(sample: WeightedSample, clusters: ClusterRows) -> WeightedSample:
    """The sample as descriptions see it. Rules pick out rows, so they don't weigh them."""
    if not len(clusters.weights):
        return sample
    counts = np.diff(sample.starts)
    labels = np.repeat(np.arange(len(counts)), counts)
    weights = clusters.weights[clusters.sample(counts)]
    drawn = np.bincount(labels, weights, len(counts))
    factors = clusters.masses / np.where(drawn > 0, drawn, 1)
    return sample._replace(weights=weights * factors[labels])


def sorted_sample(
    found: Floats, n_categories: Ints, weights: Floats, starts: Ints
) -> WeightedSample:
    is_known = np.isfinite(found)
    values, keys = np.where(is_known, found, np.nan), np.where(is_known, found, np.inf)
    order = np.array(map_items(np.ndarray.argsort, list(keys)))
    ranks, ascending = _ranked(keys, order)
    return WeightedSample(values, ranks, order, ascending, n_categories, weights, starts)


@kernel
def _ranked(keys: Floats, order: Ints) -> tuple[Ints, Floats]:
    ranks, ascending = np.empty(keys.shape, np.int64), np.empty(keys.shape)
    for f in range(len(keys)):
        rank = 0
        for i, row in enumerate(order[f]):
            ascending[f, i] = keys[f, row]
            rank += i > 0 and ascending[f, i] != ascending[f, i - 1]
            ranks[f, row] = rank
    return ranks, ascending
