"""The range, mean, deviation, skew and quantiles of a column, over the values that it has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats
from dbcluster.core.data.columns import Column
from dbcluster.core.data.weights import NO_WEIGHTS, count_copies, rows_at
from dbcluster.core.prepare.steps import Step, apply_steps, as_rows
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.rowwise import map_rows, per_row

# How many steps between neighbouring floats the rounding of a short formula may add up to.
_DOUBLE_ROUNDINGS = 16
_SINGLE_ROUNDINGS = 4


@dataclass(frozen=True)
class Moments:
    """One entry, or one per element of a vector. NaN where there is no value."""

    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats
    skewness: Floats

    @property
    def constant_elements(self) -> Bools:
        return _differ_only_by_rounding(self.low, self.high)

    @property
    def is_constant(self) -> bool:
        return is_constant(self.low, self.high)


def is_constant(low: Floats, high: Floats) -> bool:
    return bool(_differ_only_by_rounding(low, high).all())


@np.errstate(all="ignore")
def _differ_only_by_rounding(low: Floats, high: Floats) -> Bools:
    """As do 0.1 + 0.2 and 0.3, or shares that add up to 1. Also true where there is no value."""
    span, size = high - low, np.fmax(np.abs(low), np.abs(high))
    if (span > 1e-3 * size + 1e-8).all():  # as nearly always
        return np.zeros(span.shape, np.bool_)
    # A few steps between whole numbers are no rounding, however large the numbers are.
    steps = np.where(span < 1, _DOUBLE_ROUNDINGS, 2)
    is_single = (low == low.astype(np.float32)) & (high == high.astype(np.float32)) & (span < 0.01)
    noise = np.where(is_single, _SINGLE_ROUNDINGS * np.spacing(size.astype(np.float32)), 0)
    # What is left of a - a is a small multiple of a power of two, which no measured value is.
    is_zero = (size < 1e-9) & (np.frexp(low)[0] * 64 % 1 == 0) & (np.frexp(high)[0] * 64 % 1 == 0)
    return is_zero | ~(span > np.fmax(steps * np.spacing(size), noise))


@np.errstate(all="ignore")
def measure_moments(
    values: Floats, steps: Sequence[Step] = (), weights: Floats = NO_WEIGHTS
) -> Moments:
    """Of the values after `steps`.

    Each chunk is summed in its own origin and unit, and then moved to those of the whole.
    """

    def summarise(chunk: Floats, own: Floats) -> Floats:
        rows = apply_steps(steps, as_rows(chunk))
        if not own.all():
            rows = np.where(own[:, None] > 0, rows, np.nan)
        low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
        sums = _central_sums(np.ascontiguousarray(rows.T), low, 1 / _unit(low, high), own)
        return np.vstack([low, high, sums])

    size = max(2048, 2**18 // math.prod(values.shape[1:]))
    lows, highs, *sums = np.stack(map_rows(summarise, values, weights, size=size), axis=1)
    low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
    unit = _unit(low, high)
    ratios = np.where(highs > lows, _unit(lows, highs) / unit, 0)
    counts, means, squares, cubes = (each * ratios**power for power, each in enumerate(sums))
    means += np.nan_to_num((lows / 2 - low / 2) / unit * 2)

    total = counts.sum(axis=0)
    mean = (counts * means).sum(axis=0) / total
    offsets = means - mean
    variance = (squares + counts * offsets**2).sum(axis=0) / total
    third = (cubes + 3 * offsets * squares + counts * offsets**3).sum(axis=0) / total
    return Moments(low, high, low + mean * unit, np.sqrt(variance) * unit, third / variance**1.5)


def quantiles(column: Column, steps: Sequence[Step], shares: list[float]) -> Floats:
    """Of the values after `steps`: a row for each share, and a column for each element."""

    def of_element(element: int) -> Floats:
        own_steps = [replace(step, numbers=step.numbers[:, [element]]) for step in steps]

        def read(chunk: Floats) -> Floats:
            known = apply_steps(own_steps, as_rows(chunk.reshape(len(chunk), -1)[:, element]))[:, 0]
            return np.where(np.isnan(known), np.inf, known)

        ascending = per_row(read, column.values)
        if len(column.weights):
            return _weighted_quantiles(ascending, column.weights, shares)
        # Sorted in place, as a copy might not fit in memory.
        ascending.sort()
        known = ascending[: np.searchsorted(ascending, np.inf)]
        return read_quantiles(known, shares) if len(known) else np.full(len(shares), np.nan)

    return np.stack([of_element(element) for element in range(column.width)], axis=1)


def read_quantiles(ascending: Floats, shares: list[float]) -> Floats:
    """By linear interpolation."""
    fractions, places = np.modf(np.multiply(shares, len(ascending) - 1))
    below, above = (ascending[(places + step).astype(np.int64)] for step in (0, fractions > 0))
    return below + (above - below) * fractions


def _weighted_quantiles(values: Floats, weights: Floats, shares: list[float]) -> Floats:
    """Those of the rows' copies, for ascending `shares`. Infinity marks a missing value."""
    order = np.argsort(values)[: np.count_nonzero(values < np.inf)]
    copies = weights[order]
    if not copies.any():
        return np.full(len(shares), np.nan)
    n_copies = count_copies(copies)
    copies *= n_copies / copies.sum()
    fractions, places = np.modf(np.multiply(shares, n_copies - 1))
    below, above = (values[order[rows_at(copies, places + step)]] for step in (0.5, 1.5))
    return below + (above - below) * fractions


def _unit(low: Floats, high: Floats) -> Floats:
    """Powers of values brought near 1 neither overflow nor vanish."""
    return 2.0 ** np.frexp(high / 4 - low / 4)[1].clip(-1000, None)


@fast_kernel
def _central_sums(columns: Floats, origins: Floats, scales: Floats, weights: Floats) -> Floats:
    """By column: the count, the mean, and the sums of squares and cubes about it."""
    sums, gaps = np.zeros((4, len(columns))), np.empty(columns.shape[1])
    for f in range(len(columns)):
        count = total = squares = cubes = 0.0
        for i in range(len(gaps)):  # a loop apart, or the offset would be regrouped into the sums
            gaps[i] = columns[f, i] - origins[f]
        for i in range(len(gaps)):
            weight = weights[i] if len(weights) else 1.0
            count += weight if gaps[i] == gaps[i] else 0.0
            total += weight * (gaps[i] * scales[f]) if gaps[i] == gaps[i] else 0.0
        mean = total / count if count else 0.0
        for i in range(len(gaps)):
            gap = gaps[i] * scales[f] - mean if gaps[i] == gaps[i] else 0.0
            weight = weights[i] if len(weights) else 1.0
            squares += weight * gap * gap
            cubes += weight * gap * gap * gap
        sums[0, f], sums[1, f], sums[2, f], sums[3, f] = count, mean, squares, cubes
    return sums
