"""A stratified sample of the rows, sorted by each of the columns that tell clusters apart.

Every cluster gets about as many sampled rows as any other, and each row is weighted by the number
of rows that it stands for. Descriptions, keywords and rules are all found on these rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.explain.cluster_rows import ClusterRows, offsets_of
from dbcluster.core.explain.effect_sizes import Contrast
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
    promise = np.stack(
        [
            np.where(each.has_few_values, 0, np.abs(each.effects).max(axis=1) + each.narrowness)
            + each.missing_effects
            for each in contrasts
        ],
        axis=1,
    )
    ranked = np.argsort(-promise, axis=1, kind="stable")
    for count in _CANDIDATES:
        best, used = ranked[:, :count], np.unique(ranked[:, :count])
        if len(used) <= _FEW_COLUMNS:
            break
    return [contrasts[position] for position in used], np.searchsorted(used, best)


def sample_counts(clusters: ClusterRows) -> Ints:
    """An equal share for each cluster, and more for one that holds much of the table."""
    equal = min(max(_SAMPLE_ROWS // clusters.k, _LEAST_PER_CLUSTER), _MOST_PER_CLUSTER)
    by_size = clusters.sizes * (_SAMPLE_ROWS // 2) // len(clusters.labels)
    return np.minimum(np.maximum(equal, by_size), clusters.sample_sizes)


def draw_sample(contrasts: Sequence[Contrast], clusters: ClusterRows) -> WeightedSample:
    counts = sample_counts(clusters)
    rows = clusters.sample(counts)
    return sorted_sample(
        np.stack([each.column.values[rows] for each in contrasts]),
        np.array([len(each.column.categories) for each in contrasts]),
        np.repeat(clusters.sizes / np.maximum(counts, 1), counts),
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
    values, ascending = np.empty((2, *found.shape))
    order, ranks = np.zeros((2, *found.shape), np.int64)

    def sort(f: int) -> None:
        values[f] = np.where(np.isfinite(found[f]), found[f], np.nan)
        keys = np.where(np.isfinite(found[f]), found[f], np.inf)
        order[f] = np.argsort(keys)
        ascending[f] = keys[order[f]]
        ranks[f, order[f, 1:]] = np.cumsum(ascending[f, 1:] != ascending[f, :-1])

    map_items(sort, range(len(found)))
    return WeightedSample(values, ranks, order, ascending, n_categories, weights, starts)
