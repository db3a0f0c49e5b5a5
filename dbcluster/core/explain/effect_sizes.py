"""Standardised mean differences (Cohen's d) between each cluster and the whole table.

For each column and cluster, the effect is the gap between the cluster's mean and the overall mean,
in units of their pooled standard deviation. A category counts as a column of 0 and 1. Means and
variances are exact, from one pass over the rows; medians come from a sample of each cluster.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.data.counting import weigh_pairs
from dbcluster.core.data.numbers import are_whole, known_range
from dbcluster.core.explain.cluster_rows import ClusterRows, offsets_of
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import per_row, sum_rows
from dbcluster.runtime.threads import map_items

_MOST_PROFILED = 20  # categories of one column, for each cluster
_COLUMNS_PER_TASK = 4
_SUMMABLE_KINDS = ("number", "money", "boolean", "interval")
_MEAN, _OVERALL_MEAN, _EFFECT, _SHARE_OF_TOTAL = range(4)
_YEAR = re.compile(r"year|yr|yob|born|birth|built|founded|vintage", re.IGNORECASE)


@dataclass(frozen=True)
class Contrast:
    """Each cluster against the whole, in one column.

    The 2-D arrays have shape (k, categories listed), or (k, 1) for any other kind of column.

    A cluster with no value in the column has NaN for its means and 0 for its effects.
    """

    column: Column
    codes: Ints  # which category each entry is about, or -1 for an unused entry
    means: Floats
    medians: Floats  # by cluster; for categories, the code of the commonest
    overall_means: Floats
    effects: Floats
    spreads: Floats  # by cluster: its standard deviation over that of the whole
    sizes: Ints  # by cluster: its rows, but for those of no weight; 1 at least
    counts: Ints  # by cluster: those of them that have a value
    missing_effects: Floats  # by cluster: how much it stands out by mostly having no value
    shares_of_total: Floats  # NaN for a column whose sum means nothing
    is_rate: bool  # whether the means are shares: of a category, a boolean, or 0 and 1
    is_year: bool = False

    @cached_property
    def has_few_values(self) -> Bools:
        """By cluster: whether its figures rest on too few of its rows to speak for it."""
        return _are_few(self.counts, self.sizes)


@kernel
def _are_few(counts: Ints, sizes: Ints) -> Bools:
    are_few = np.empty(len(counts), np.bool_)
    for cluster, count in enumerate(counts):
        known = count / sizes[cluster]
        are_few[cluster] = not (known >= 0.75 or (known >= 0.5 and count >= 10) or count >= 30)
    return are_few


def contrast_columns(columns: Sequence[Column], clusters: ClusterRows) -> list[Contrast]:
    if not columns:
        return []
    sample = clusters.sample(clusters.sample_sizes)

    def work(positions: list[int]) -> list[Contrast]:
        if columns[positions[0]].kind == "category":
            return [_contrast_categories(columns[positions[0]], clusters)]
        return _contrast_numbers([columns[position] for position in positions], clusters, sample)

    numbers = [position for position, column in enumerate(columns) if column.kind != "category"]
    tasks = [numbers[i : i + _COLUMNS_PER_TASK] for i in range(0, len(numbers), _COLUMNS_PER_TASK)]
    tasks += [[position] for position, column in enumerate(columns) if column.kind == "category"]
    found: dict[int, Contrast] = {}
    for positions, contrasts in zip(tasks, map_items(work, tasks), strict=True):
        found.update(zip(positions, contrasts, strict=True))
    return [found[position] for position in range(len(columns))]


@kernel
def _effect(gap: float, variance: float, overall_variance: float) -> float:
    """Pooling both variances keeps one rare value in a small cluster from ranking first."""
    effect = gap / math.sqrt((variance + overall_variance) / 2)
    return effect if math.isfinite(effect) else 0.0


@kernel
def _share_effect(share: float, overall: float) -> float:
    return _effect(share - overall, share * (1 - share), overall * (1 - overall))


@kernel
def _share_effects(shares: Floats, overall: Floats) -> Floats:
    effects = np.empty(shares.shape)
    for cluster in range(len(shares)):
        for entry in range(shares.shape[1]):
            effects[cluster, entry] = _share_effect(shares[cluster, entry], overall[cluster, entry])
    return effects


@kernel
def _missing_effects(counts: Floats, sizes: Floats) -> Floats:
    """The effect of "has no value", for clusters where that is mostly so. Noise is last."""
    effects, overall = np.zeros(len(sizes) - 1), 1 - counts.sum() / sizes.sum()
    for cluster in range(len(effects)):
        share = 1 - counts[cluster] / sizes[cluster]
        if share > 0.5:
            effects[cluster] = min(max(_share_effect(share, overall), 0.0), 1.0)
    return effects


def _contrast_numbers(columns: list[Column], clusters: ClusterRows, sample: Ints) -> list[Contrast]:
    values = np.array([column.values[sample] for column in columns], np.float64)
    # The shifted-data algorithm for variances: subtracting each cluster's median first keeps the
    # digits of values like 1,700,000,001, and gives a constant a variance of exactly 0. Scaling by
    # a power of two is exact, and keeps the squares from overflowing.
    scales, starts = _scales(values), offsets_of(clusters.sample_sizes)
    if len(clusters.weights):
        medians = _weighted_medians(values, starts, clusters.weights[sample])
    else:
        medians = _medians(values, starts)
    origins = _origins(medians, scales)

    def add_up(labels: Labels, weights: Floats, *chunks: Floats) -> Floats:
        sums = np.zeros((*origins.shape, 6))
        for i, chunk in enumerate(chunks):
            chunk = np.ascontiguousarray(chunk)
            _add_powers(chunk, labels, weights, scales[i], origins[i], sums[i])
        return sums

    sums = sum_rows(
        add_up, clusters.labels, clusters.weights, *(column.values for column in columns)
    )
    k = clusters.k
    codes, sizes = np.zeros((k, 1), np.int64), np.maximum(clusters.n_counted[:k], 1)
    n_values = sums[:, :k, 5 if len(clusters.weights) else 0].astype(np.int64)

    def contrast(i: int, column: Column) -> Contrast:
        figures, spreads, missing_effects = _compare(
            sums[i], origins[i], scales[i], clusters.masses
        )
        n_negatives, n_others = sums[i, 0, 3:5].tolist()
        is_number, overall = column.kind == "number", figures[_OVERALL_MEAN, 0, 0]
        is_year = is_number and _is_year(column.name, values[i])
        if column.kind not in _SUMMABLE_KINDS or n_negatives or is_year:
            figures[_SHARE_OF_TOTAL] = np.nan
        is_rate = column.kind == "boolean" or (is_number and not n_others and 0 < overall < 1)
        return Contrast(
            column,
            codes=codes,
            means=figures[_MEAN],
            medians=medians[i, :k],
            overall_means=figures[_OVERALL_MEAN],
            effects=figures[_EFFECT],
            spreads=spreads,
            sizes=sizes,
            counts=n_values[i],
            missing_effects=missing_effects,
            shares_of_total=figures[_SHARE_OF_TOTAL],
            is_rate=bool(is_rate),
            is_year=is_year,
        )

    return [contrast(i, column) for i, column in enumerate(columns)]


@kernel
def _scales(values: Floats) -> Floats:
    """By column, a power of two that brings it within 1. Puts infinity for each missing value."""
    scales = np.empty(len(values))
    for f in range(len(values)):
        largest = 0.0
        for row in range(values.shape[1]):
            if math.isfinite(values[f, row]):
                largest = max(largest, abs(values[f, row]))
            else:
                values[f, row] = np.inf
        scales[f] = math.ldexp(1.0, -min(max(math.frexp(largest)[1], -1000), 1000))
    return scales


@kernel
def _origins(medians: Floats, scales: Floats) -> Floats:
    """The scaled medians. A cluster that has none takes the column's least."""
    origins = np.empty(medians.shape)
    for f in range(len(medians)):
        least = known_range(medians[f])[0]
        for cluster, median in enumerate(medians[f]):
            origin = least if math.isnan(median) else median
            origins[f, cluster] = origin * scales[f] if math.isfinite(origin) else 0.0
    return origins


@kernel
def _compare(
    sums: Floats, origins: Floats, scale: float, masses: Floats
) -> tuple[Floats, Floats, Floats]:
    """From one column's `_add_powers`: its four figures, its spreads and its missing effects."""
    k, counts = len(sums) - 1, sums[:, 0].copy()
    count, baseline = counts.sum(), known_range(origins)[0]
    means, offsets, variances = np.empty(k + 1), np.empty(k + 1), np.empty(k + 1)
    overall_offset = overall_variance = total = 0.0
    for c in range(k + 1):
        shift = sums[c, 1] / counts[c]
        means[c], offsets[c] = origins[c] + shift, origins[c] - baseline + shift
        variances[c] = np.maximum(sums[c, 2] / counts[c] - shift**2, 0.0)
        if counts[c]:
            overall_offset += counts[c] / count * offsets[c]
            total += max(means[c], 0.0) * counts[c]  # scaled, so that it stays in range
    for c in range(k + 1):
        squares = variances[c] + (offsets[c] - overall_offset) ** 2
        overall_variance += 0.0 if math.isnan(squares) else counts[c] / count * squares

    figures, spreads = np.empty((4, k, 1)), np.empty(k)
    for c in range(k):
        figures[_MEAN, c, 0] = means[c] / scale
        figures[_OVERALL_MEAN, c, 0] = (baseline + overall_offset) / scale if count else np.nan
        figures[_EFFECT, c, 0] = _effect(
            offsets[c] - overall_offset, variances[c], overall_variance
        )
        figures[_SHARE_OF_TOTAL, c, 0] = (means[c] * counts[c] if means[c] > 0 else 0.0) / total
        spreads[c] = math.sqrt(variances[c] / overall_variance)
    return figures, spreads, _missing_effects(counts, masses)


def _is_year(name: str, values: Floats) -> bool:
    if not _YEAR.search(name) or not len(values := values[values < np.inf]):
        return False
    return bool(values.min() >= 1000 and values.max() <= 2200 and are_whole(values))


def _medians(values: Floats, starts: Ints) -> Floats:
    """Medians by column and cluster. Sorts `values`, in which infinity marks a missing one."""
    for start, stop in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
        values[:, start:stop].sort()
    medians = np.full((len(values), len(starts) - 1), np.nan)
    _read_middles(values, starts, medians)
    return medians


@np.errstate(all="ignore")
def _weighted_medians(values: Floats, starts: Ints, weights: Floats) -> Floats:
    """As `_medians`, of the rows' copies: where the weight below and above is even."""
    medians = np.full((len(values), len(starts) - 1), np.nan)
    for cluster, (start, stop) in enumerate(pairwise(starts.tolist())):
        if start < stop:
            order = start + np.argsort(values[:, start:stop])
            ascending = np.take_along_axis(values, order, 1)
            below = np.where(ascending < np.inf, weights[order], 0).cumsum(axis=1)
            halves = below[:, -1:] / 2
            places = below >= halves * (1 - 1e-12), below > halves * (1 + 1e-12)
            low, high = (ascending[np.arange(len(values)), each.argmax(axis=1)] for each in places)
            middles = np.where(low == high, low, low / 2 + high / 2)
            medians[:, cluster] = np.where(halves[:, 0] > 0, middles, np.nan)
    return medians


@kernel
def _read_middles(values: Floats, starts: Ints, medians: Floats) -> None:
    for f in range(len(values)):
        for cluster in range(len(starts) - 1):
            first, last = starts[cluster], starts[cluster + 1] - 1
            while last >= first and values[f, last] == np.inf:
                last -= 1
            if last >= first:
                low, high = values[f, (first + last) // 2], values[f, (first + last + 1) // 2]
                medians[f, cluster] = low if low == high else low / 2 + high / 2


@kernel
def _add_powers(
    values: Floats, labels: Labels, weights: Floats, scale: float, origins: Floats, sums: Floats
) -> None:
    """Adds up, by cluster, the weights, the deviations from its origin and their squares.

    The first cluster's next two sums count the negative values, and those other than 0 and 1.
    With weights, the last sum counts each cluster's rows.
    """
    n_negatives = n_others = 0
    for row in range(len(values)):
        weight = weights[row] if len(weights) else 1.0
        if abs(values[row]) < np.inf and weight > 0:
            cluster = np.uint32(labels[row])
            deviation = values[row] * scale - origins[cluster]
            sums[cluster, 0] += weight
            sums[cluster, 1] += weight * deviation
            sums[cluster, 2] += weight * deviation * deviation
            if len(weights):
                sums[cluster, 5] += 1.0
            n_negatives += values[row] < 0
            n_others += (values[row] != 0) & (values[row] != 1)
    sums[0, 3] += n_negatives
    sums[0, 4] += n_others


@np.errstate(all="ignore")  # a cluster with no value gives NaN
def _contrast_categories(column: Column, clusters: ClusterRows) -> Contrast:
    k, width = clusters.k, max(len(column.categories), 1)
    cluster, code, found = weigh_pairs(clusters.labels, column.values, clusters.weights)
    sizes, totals = np.bincount(cluster, found, k + 1), np.bincount(code, found, width)
    n_values = sizes
    if len(clusters.weights):
        is_counted = per_row(np.sign, clusters.weights)
        labels, _, n_rows = weigh_pairs(clusters.labels, column.values, is_counted)
        n_values = np.bincount(labels, n_rows, k + 1)
    if width <= _MOST_PROFILED:
        counts = np.zeros((k + 1, width))
        counts[cluster, code] = found
        codes = np.tile(np.where(totals > 0, np.arange(width), -1), (k + 1, 1))
    else:
        codes, counts = _commonest(cluster, code, found, k + 1)

    codes, shares = codes[:k], counts[:k] / sizes[:k, None]
    overall = np.where(codes >= 0, totals[codes], 0) / sizes.sum()
    commonest = codes[np.arange(k), counts[:k].argmax(axis=1)]
    return Contrast(
        column,
        codes=codes,
        means=shares,
        medians=np.where(sizes[:k] > 0, commonest, np.nan),
        overall_means=overall,
        effects=_share_effects(shares, overall),
        spreads=np.ones(k),
        sizes=np.maximum(clusters.n_counted[:k], 1),
        counts=n_values[:k].astype(np.int64),
        missing_effects=_missing_effects(sizes.astype(np.float64), clusters.masses),
        shares_of_total=counts[:k] / totals[codes],
        is_rate=True,
    )


def _commonest(cluster: Ints, code: Ints, found: Floats, n_clusters: int) -> tuple[Ints, Floats]:
    """The codes and counts of each cluster's commonest categories, from the sparse counts."""
    order = np.lexsort((-found, cluster))
    slots = np.arange(len(found)) - np.searchsorted(cluster, np.arange(n_clusters))[cluster]
    kept = slots < _MOST_PROFILED
    codes = np.full((n_clusters, _MOST_PROFILED), -1)
    counts = np.zeros(codes.shape)
    codes[cluster[kept], slots[kept]] = code[order[kept]]
    counts[cluster[kept], slots[kept]] = found[order[kept]]
    return codes, counts
