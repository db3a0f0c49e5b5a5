"""The range, mean, deviation and skew of a column, over the values that it has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.prepare.steps import Step, apply_steps, as_rows
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.rowwise import map_rows


@dataclass(frozen=True)
class Moments:
    """One entry, or one per element of a vector. NaN where there is no value."""

    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats
    skewness: Floats

    @property
    def is_constant(self) -> bool:
        """Values a few roundings apart, such as 0.1 + 0.2 and 0.3, count as one."""
        return not (self.high > self.low + 2 * np.spacing(np.abs(self.low))).any()


@np.errstate(all="ignore")
def measure_moments(values: Floats, steps: Sequence[Step] = ()) -> Moments:
    """Of the values after `steps`.

    Each chunk is summed in its own origin and unit, and then moved to those of the whole.
    """

    def summarise(chunk: Floats) -> Floats:
        rows = apply_steps(steps, as_rows(chunk))
        low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
        sums = _central_sums(np.ascontiguousarray(rows.T), low, 1 / _unit(low, high))
        return np.vstack([low, high, sums])

    size = max(2048, 2**18 // math.prod(values.shape[1:]))
    lows, highs, *sums = np.stack(map_rows(summarise, values, size=size), axis=1)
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


def _unit(low: Floats, high: Floats) -> Floats:
    """Powers of values brought near 1 neither overflow nor vanish."""
    return 2.0 ** np.frexp(high / 4 - low / 4)[1].clip(-1000, None)


@fast_kernel
def _central_sums(columns: Floats, origins: Floats, scales: Floats) -> Floats:
    """By column: the count, the mean, and the sums of squares and cubes about it."""
    sums, gaps = np.zeros((4, len(columns))), np.empty(columns.shape[1])
    for f in range(len(columns)):
        count = total = squares = cubes = 0.0
        for i in range(len(gaps)):  # a loop apart, or the offset would be regrouped into the sums
            gaps[i] = columns[f, i] - origins[f]
        for i in range(len(gaps)):
            count += 1.0 if gaps[i] == gaps[i] else 0.0
            total += gaps[i] * scales[f] if gaps[i] == gaps[i] else 0.0
        mean = total / max(count, 1.0)
        for i in range(len(gaps)):
            gap = gaps[i] * scales[f] - mean if gaps[i] == gaps[i] else 0.0
            squares += gap * gap
            cubes += gap * gap * gap
        sums[0, f], sums[1, f], sums[2, f], sums[3, f] = count, mean, squares, cubes
    return sums
