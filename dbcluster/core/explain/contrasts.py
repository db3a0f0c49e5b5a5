"""Each cluster against the whole, column by column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.data.counting import count_pairs
from dbcluster.core.explain.groups import Groups, edges
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import sum_rows
from dbcluster.runtime.threads import map_items

MAX_CATEGORIES = 20
_COLUMNS_PER_TASK = 4


@dataclass(frozen=True)
class Contrast:
    """One column. Arrays have a row per cluster and a slot per category, or else one slot.

    A cluster with no value in the column has NaN for its means and 0 for its effects.
    """

    column: Column
    codes: Ints  # the category in each slot, or -1 where the slot is unused
    means: Floats
    medians: Floats  # by cluster; for categories, the code of the commonest
    overall_means: Floats
    effects: Floats
    spreads: Floats  # by cluster: its standard deviation over that of the whole


def contrast_columns(columns: Sequence[Column], groups: Groups) -> list[Contrast]:
    sample = groups.sample(groups.sample_sizes)

    def work(places: list[int]) -> list[Contrast]:
        with np.errstate(all="ignore"):  # empty clusters and constant columns give NaN
            if columns[places[0]].kind == "category":
                return [_contrast_categories(columns[places[0]], groups)]
            return _contrast_numbers([columns[place] for place in places], groups, sample)

    numbers = [place for place, column in enumerate(columns) if column.kind != "category"]
    tasks = [numbers[i : i + _COLUMNS_PER_TASK] for i in range(0, len(numbers), _COLUMNS_PER_TASK)]
    tasks += [[place] for place, column in enumerate(columns) if column.kind == "category"]
    found: dict[int, Contrast] = {}
    for places, contrasts in zip(tasks, map_items(work, tasks), strict=True):
        found.update(zip(places, contrasts, strict=True))
    return [found[place] for place in range(len(columns))]


def _effects(gaps: Floats, variances: Floats, overall_variances: Floats) -> Floats:
    """Pooling both variances keeps one rare value in a small cluster from ranking first."""
    effects = gaps / np.sqrt((variances + overall_variances) / 2)
    return np.where(np.isfinite(effects), effects, 0.0)


def _contrast_numbers(columns: list[Column], groups: Groups, sample: Ints) -> list[Contrast]:
    values = np.stack([column.values[sample] for column in columns])
    present = np.isfinite(values)
    # Sums run from each group's median, in a power of two near the values' size, so that an
    # offset costs no digits, a constant has no variance, and squares stay in range.
    largest = np.where(present, np.abs(values), 0.0).max(axis=1, keepdims=True)
    scales = np.ldexp(1.0, -np.frexp(largest)[1].clip(-1000, 1000))
    medians = _medians(np.where(present, values, np.inf), edges(groups.sample_sizes))
    anchors = np.nan_to_num(np.fmin.reduce(medians, axis=1, keepdims=True))
    origins = np.where(np.isnan(medians), anchors, medians) * scales

    def add_up(of_row: Labels, *chunks: Floats) -> Floats:
        sums = np.zeros((*origins.shape, 3))
        for i, chunk in enumerate(chunks):
            _add_powers(np.ascontiguousarray(chunk), of_row, scales[i, 0], origins[i], sums[i])
        return sums

    sums = sum_rows(add_up, groups.of_row, *(column.values for column in columns))
    counts = sums[..., 0]
    shifts = sums[..., 1] / counts
    variances = np.maximum(sums[..., 2] / counts - shifts**2, 0.0)

    shares = counts / counts.sum(axis=1, keepdims=True)
    offsets = origins - anchors * scales + shifts
    overall_offsets = np.nansum(shares * offsets, axis=1, keepdims=True)
    gaps = offsets - overall_offsets
    overall_variances = np.nansum(shares * (variances + gaps**2), axis=1, keepdims=True)

    k = groups.k
    means = (origins + shifts) / scales
    overall_means = (anchors * scales + overall_offsets) / scales
    effects = _effects(gaps, variances, overall_variances)
    spreads = np.sqrt(variances / overall_variances)
    n_present = counts.sum(axis=1)
    return [
        Contrast(
            column,
            codes=np.zeros((k, 1), dtype=np.int64),
            means=means[i, :k, None],
            medians=medians[i, :k],
            overall_means=np.full((k, 1), overall_means[i, 0] if n_present[i] else np.nan),
            effects=effects[i, :k, None],
            spreads=spreads[i, :k],
        )
        for i, column in enumerate(columns)
    ]


def _medians(values: Floats, starts: Ints) -> Floats:
    """By column and group, with infinity for a missing value. Sorts `values` within groups."""
    for start, stop in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
        values[:, start:stop].sort()
    medians = np.full((len(values), len(starts) - 1), np.nan)
    _read_middles(values, starts, medians)
    return medians


@kernel
def _read_middles(values: Floats, starts: Ints, medians: Floats) -> None:
    for f in range(len(values)):
        for group in range(len(starts) - 1):
            first, last = starts[group], starts[group + 1] - 1
            while last >= first and values[f, last] == np.inf:
                last -= 1
            if last >= first:
                low, high = values[f, (first + last) // 2], values[f, (first + last + 1) // 2]
                medians[f, group] = low if low == high else low / 2 + high / 2


@kernel
def _add_powers(
    values: Floats, of_row: Labels, scale: float, origins: Floats, sums: Floats
) -> None:
    """Adds up, by group, the count, the deviations from its origin and their squares."""
    for row in range(len(values)):
        if abs(values[row]) < np.inf:
            group = np.uint32(of_row[row])
            deviation = values[row] * scale - origins[group]
            sums[group, 0] += 1.0
            sums[group, 1] += deviation
            sums[group, 2] += deviation * deviation


def _contrast_categories(column: Column, groups: Groups) -> Contrast:
    k, width = groups.k, max(len(column.categories), 1)
    group, code, found = count_pairs(groups.of_row, column.values)
    sizes, totals = np.bincount(group, found, k + 1), np.bincount(code, found, width)
    if width <= MAX_CATEGORIES:
        counts = np.zeros((k + 1, width), np.int64)
        counts[group, code] = found
        codes = np.tile(np.where(totals > 0, np.arange(width), -1), (k + 1, 1))
    else:
        codes, counts = _commonest(group, code, found, k + 1)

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
    )


def _commonest(group: Ints, code: Ints, found: Ints, n_groups: int) -> tuple[Ints, Ints]:
    """The codes and counts of each group's commonest categories, with no group x category table."""
    order = np.lexsort((-found, group))
    slots = np.arange(len(found)) - np.searchsorted(group, np.arange(n_groups))[group]
    kept = slots < MAX_CATEGORIES
    codes = np.full((n_groups, MAX_CATEGORIES), -1)
    counts = np.zeros_like(codes)
    codes[group[kept], slots[kept]] = code[order[kept]]
    counts[group[kept], slots[kept]] = found[order[kept]]
    return codes, counts
