"""Standardised mean differences (Cohen's d) between each cluster and the whole table.

For each column and cluster, the effect is the gap between the cluster's mean and the overall mean,
in units of their pooled standard deviation. A category counts as a column of 0 and 1. Means and
variances are exact, from one pass over the rows; medians come from a sample of each cluster.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.data.counting import weigh_pairs
from dbcluster.core.explain.cluster_rows import ClusterRows, offsets_of
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import per_row, sum_rows
from dbcluster.runtime.threads import map_items

MAX_CATEGORIES = 20
_COLUMNS_PER_TASK = 4
_SUMMABLE_KINDS = ("number", "money", "boolean", "interval")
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

    @property
    def has_few_values(self) -> Bools:
        """By cluster: whether its figures rest on too few of its rows to speak for it."""
        known = self.counts / self.sizes
        return ~((known >= 0.75) | ((known >= 0.5) & (self.counts >= 10)) | (self.counts >= 30))

    @property
    def narrowness(self) -> Floats:
        return np.fmax(1 - self.spreads, 0)


def contrast_columns(columns: Sequence[Column], clusters: ClusterRows) -> list[Contrast]:
    sample = clusters.sample(clusters.sample_sizes)

    def work(positions: list[int]) -> list[Contrast]:
        with np.errstate(all="ignore"):  # empty clusters and constant columns give NaN
            if columns[positions[0]].kind == "category":
                return [_contrast_categories(columns[positions[0]], clusters)]
            return _contrast_numbers(
                [columns[position] for position in positions], clusters, sample
            )

    numbers = [position for position, column in enumerate(columns) if column.kind != "category"]
    tasks = [numbers[i : i + _COLUMNS_PER_TASK] for i in range(0, len(numbers), _COLUMNS_PER_TASK)]
    tasks += [[position] for position, column in enumerate(columns) if column.kind == "category"]
    found: dict[int, Contrast] = {}
    for positions, contrasts in zip(tasks, map_items(work, tasks), strict=True):
        found.update(zip(positions, contrasts, strict=True))
    return [found[position] for position in range(len(columns))]


def _effects(gaps: Floats, variances: Floats, overall_variances: Floats) -> Floats:
    """Pooling both variances keeps one rare value in a small cluster from ranking first."""
    effects = gaps / np.sqrt((variances + overall_variances) / 2)
    return np.where(np.isfinite(effects), effects, 0.0)


def _missing_effects(counts: Floats | Ints, sizes: Floats) -> Floats:
    """The effect of "has no value", for clusters where that is mostly so. Noise is last."""
    shares, overall = 1 - counts[:-1] / sizes[:-1], 1 - counts.sum() / sizes.sum()
    effects = _effects(shares - overall, shares * (1 - shares), overall * (1 - overall))
    return np.where(shares > 0.5, effects.clip(0, 1), 0.0)


def _contrast_numbers(columns: list[Column], clusters: ClusterRows, sample: Ints) -> list[Contrast]:
    values = np.stack([column.values[sample] for column in columns])
    present = np.isfinite(values)
    # The shifted-data algorithm for variances: subtracting each cluster's median first keeps the
    # digits of values like 1,700,000,001, and gives a constant a variance of exactly 0. Scaling by
    # a power of two is exact, and keeps the squares from overflowing.
    largest = np.where(present, np.abs(values), 0.0).max(axis=1, keepdims=True)
    scales = np.ldexp(1.0, -np.frexp(largest)[1].clip(-1000, 1000))
    known, starts = np.where(present, values, np.inf), offsets_of(clusters.sample_sizes)
    if len(clusters.weights):
        medians = _weighted_medians(known, starts, clusters.weights[sample])
    else:
        medians = _medians(known, starts)
    baselines = np.nan_to_num(np.fmin.reduce(medians, axis=1, keepdims=True))
    origins = np.where(np.isnan(medians), baselines, medians) * scales

    def add_up(labels: Labels, weights: Floats, *chunks: Floats) -> Floats:
        sums = np.zeros((*origins.shape, 6))
        for i, chunk in enumerate(chunks):
            chunk = np.ascontiguousarray(chunk)
            _add_powers(chunk, labels, weights, scales[i, 0], origins[i], sums[i])
        return sums

    sums = sum_rows(
        add_up, clusters.labels, clusters.weights, *(column.values for column in columns)
    )
    counts = sums[..., 0]  # of copies
    n_values = sums[..., 5] if len(clusters.weights) else counts
    shifts = sums[..., 1] / counts
    variances = np.maximum(sums[..., 2] / counts - shifts**2, 0.0)

    shares = counts / counts.sum(axis=1, keepdims=True)
    offsets = origins - baselines * scales + shifts
    overall_offsets = np.nansum(shares * offsets, axis=1, keepdims=True)
    gaps = offsets - overall_offsets
    overall_variances = np.nansum(shares * (variances + gaps**2), axis=1, keepdims=True)

    k = clusters.k
    means = (origins + shifts) / scales
    overall_means = (baselines * scales + overall_offsets) / scales
    effects = _effects(gaps, variances, overall_variances)
    spreads = np.sqrt(variances / overall_variances)
    has_negatives, has_others = (sums[..., 3:5].sum(axis=1) > 0).T
    # Scaled, so that the sums stay in range.
    totals = np.nan_to_num(origins + shifts).clip(min=0) * counts

    def contrast(i: int, column: Column) -> Contrast:
        is_number, overall = column.kind == "number", overall_means[i, 0]
        is_year = is_number and _is_year(column.name, values[i, present[i]])
        is_summable = column.kind in _SUMMABLE_KINDS and not (has_negatives[i] or is_year)
        is_rate = column.kind == "boolean" or (is_number and not has_others[i] and 0 < overall < 1)
        return Contrast(
            column,
            codes=np.zeros((k, 1), dtype=np.int64),
            means=means[i, :k, None],
            medians=medians[i, :k],
            overall_means=np.full((k, 1), overall if counts[i].any() else np.nan),
            effects=effects[i, :k, None],
            spreads=spreads[i, :k],
            sizes=clusters.n_counted[:k].clip(1),
            counts=n_values[i, :k].astype(np.int64),
            missing_effects=_missing_effects(counts[i], clusters.masses),
            shares_of_total=totals[i, :k, None] / (totals[i].sum() if is_summable else np.nan),
            is_rate=bool(is_rate),
            is_year=is_year,
        )

    return [contrast(i, column) for i, column in enumerate(columns)]


def _is_year(name: str, values: Floats) -> bool:
    if not _YEAR.search(name) or not len(values):
        return False
    return bool(values.min() >= 1000 and values.max() <= 2200 and (values % 1 == 0).all())


def _medians(values: Floats, starts: Ints) -> Floats:
    """Medians by column and cluster. Sorts `values`, in which infinity marks a missing one."""
    for start, stop in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
        values[:, start:stop].sort()
    medians = np.full((len(values), len(starts) - 1), np.nan)
    _read_middles(values, starts, medians)
    return medians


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


def _contrast_categories(column: Column, clusters: ClusterRows) -> Contrast:
    k, width = clusters.k, max(len(column.categories), 1)
    cluster, code, found = weigh_pairs(clusters.labels, column.values, clusters.weights)
    sizes, totals = np.bincount(cluster, found, k + 1), np.bincount(code, found, width)
    n_values = sizes
    if len(clusters.weights):
        is_counted = per_row(np.sign, clusters.weights)
        labels, _, n_rows = weigh_pairs(clusters.labels, column.values, is_counted)
        n_values = np.bincount(labels, n_rows, k + 1)
    if width <= MAX_CATEGORIES:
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
        effects=_effects(shares - overall, shares * (1 - shares), overall * (1 - overall)),
        spreads=np.ones(k),
        sizes=clusters.n_counted[:k].clip(1),
        counts=n_values[:k].astype(np.int64),
        missing_effects=_missing_effects(sizes, clusters.masses),
        shares_of_total=counts[:k] / totals[codes],
        is_rate=True,
    )


def _commonest(cluster: Ints, code: Ints, found: Floats, n_clusters: int) -> tuple[Ints, Floats]:
    """The codes and counts of each cluster's commonest categories, from the sparse counts."""
    order = np.lexsort((-found, cluster))
    slots = np.arange(len(found)) - np.searchsorted(cluster, np.arange(n_clusters))[cluster]
    kept = slots < MAX_CATEGORIES
    codes = np.full((n_clusters, MAX_CATEGORIES), -1)
    counts = np.zeros(codes.shape)
    codes[cluster[kept], slots[kept]] = code[order[kept]]
    counts[cluster[kept], slots[kept]] = found[order[kept]]
    return codes, counts
