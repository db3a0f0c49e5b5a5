"""The range, mean, deviation, skew and quantiles of a column, over the values that it has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats
from dbcluster.core.data.columns import Column
from dbcluster.core.data.weights import NO_WEIGHTS, count_copies, rows_at
from dbcluster.core.prepare.steps import Step, apply_steps, as_rows
from dbcluster.runtime.jit import fast_kernel, kernel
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
    def is_empty(self) -> bool:
        return all(map(math.isnan, self.low.tolist()))

    @property
    def is_constant(self) -> bool:
        return is_constant(self.low, self.high)


@kernel
def is_constant(low: Floats, high: Floats) -> bool:
    return bool(_differ_only_by_rounding(low, high).all())


@kernel
def _differ_only_by_rounding(lows: Floats, highs: Floats) -> Bools:
    """As do 0.1 + 0.2 and 0.3, or shares that add up to 1. Also true where there is no value."""
    found = np.empty(len(lows), np.bool_)
    for f in range(len(lows)):
        low, high = lows[f], highs[f]
        span, size = high - low, max(abs(low), abs(high))
        power = math.frexp(size)[1]  # less a type's bits, it gives the step between its floats
        # A few steps between whole numbers are no rounding, however large the numbers are.
        noise = (_DOUBLE_ROUNDINGS if span < 1 else 2) * math.ldexp(1.0, max(power - 53, -1074))
        if low == np.float32(low) and high == np.float32(high) and span < 0.01:
            noise = max(noise, _SINGLE_ROUNDINGS * math.ldexp(1.0, max(power - 24, -149)))
        # What is left of a - a is a small multiple of a power of two, which no measured value is.
        is_round = math.frexp(low)[0] * 64 % 1 == 0 and math.frexp(high)[0] * 64 % 1 == 0
        found[f] = (size < 1e-9 and is_round) or not span > noise
    return found


@np.errstate(all="ignore")
def measure_moments(
    values: Floats, steps: Sequence[Step] = (), weights: Floats = NO_WEIGHTS
) -> Moments:
    """Of the values after `steps`.

    Each chunk is summed in its own origin and unit, and then moved to those of the whole.
    """

    def summarise(chunk: Floats, own: Floats) -> Floats:
        rows = apply_steps(steps, as_rows(chunk))
        if len(own) and not own.all():
            rows = np.where(own[:, None] > 0, rows, np.nan)
        lows, highs = np.fmin.reduce(rows), np.fmax.reduce(rows)
        return _central_sums(np.ascontiguousarray(rows.T), lows, highs, own)

    size = max(2048, 2**18 // math.prod(values.shape[1:]))
    found = _merge_chunks(np.array(map_rows(summarise, values, weights, size=size)))
    return Moments(found[0], found[1], found[2], found[3], found[4])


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


@kernel
def _unit(low: float, high: float) -> float:
    """Powers of values brought near 1 neither overflow nor vanish."""
    return math.ldexp(1.0, max(math.frexp(high / 4 - low / 4)[1], -1000))


@fast_kernel
def _central_sums(columns: Floats, lows: Floats, highs: Floats, weights: Floats) -> Floats:
    """By column: the range, the count, the mean, and the sums of squares and cubes about it."""
    sums, gaps = np.zeros((len(columns), 6)), np.empty(columns.shape[1])
    for f in range(len(columns)):
        count = total = squares = cubes = 0.0
        origin, scale = lows[f], 1 / _unit(lows[f], highs[f])
        for i in range(len(gaps)):  # a loop apart, or its steps would be regrouped into the sums
            gaps[i] = (columns[f, i] - origin) * scale
        for i in range(len(gaps)):
            weight = weights[i] if len(weights) else 1.0
            count += weight if gaps[i] == gaps[i] else 0.0
            total += weight * gaps[i] if gaps[i] == gaps[i] else 0.0
        mean = total / count if count else 0.0
        for i in range(len(gaps)):
            gap = gaps[i] - mean if gaps[i] == gaps[i] else 0.0
            weight = weights[i] if len(weights) else 1.0
            squares += weight * gap * gap
            cubes += weight * gap * gap * gap
        for place, value in enumerate((lows[f], highs[f], count, mean, squares, cubes)):
            sums[f, place] = value
    return sums


@kernel
def _merge_chunks(sums: Floats) -> Floats:
    """From each chunk's `_central_sums`, a row for each of the fields of `Moments`."""
    moments, means = np.empty((5, sums.shape[1])), np.zeros(len(sums))
    for f in range(sums.shape[1]):
        low, high = np.nan, np.nan
        for own in sums[:, f]:
            low, high = np.fmin(low, own[0]), np.fmax(high, own[1])
        unit, ratios = _unit(low, high), np.zeros(len(sums))
        count = total = squares = cubes = 0.0
        for i, own in enumerate(sums[:, f]):
            ratios[i] = _unit(own[0], own[1]) / unit if own[1] > own[0] else 0.0
            means[i] = own[3] * ratios[i] + (own[0] / 2 - low / 2) / unit * 2 if own[2] else 0.0
            count, total = count + own[2], total + own[2] * means[i]
        mean = total / count
        for i, own in enumerate(sums[:, f]):
            offset, own_squares = means[i] - mean, own[4] * ratios[i] ** 2
            squares += own_squares + own[2] * offset**2
            cubes += own[5] * ratios[i] ** 3 + 3 * offset * own_squares + own[2] * offset**3
        variance = squares / count
        deviation, skewness = math.sqrt(variance) * unit, cubes / count / variance**1.5
        for place, value in enumerate((low, high, low + mean * unit, deviation, skewness)):
            moments[place, f] = value
    return moments
