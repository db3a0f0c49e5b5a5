"""The range, mean, deviation and skew of a column, over the values that it has."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.arrays import Floats
from dbcluster.core.prepare.recipe import filled_and_logged
from dbcluster.threads import map_ranges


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
def measure_moments(values: Floats, fill: Floats, log: bool) -> Moments:
    rows = values.reshape(len(values), -1)
    size = max(256, 2**16 // rows.shape[1])

    def read(start: int, stop: int) -> Floats:
        return filled_and_logged(rows[start:stop], fill, log)

    def extremes(start: int, stop: int) -> tuple[Floats, Floats]:
        chunk = read(start, stop)
        return np.fmin.reduce(chunk), np.fmax.reduce(chunk)

    lows, highs = zip(*map_ranges(extremes, len(rows), size), strict=True)
    low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
    # Powers of values brought near 1 neither overflow nor lose their digits to an offset.
    unit = 2.0 ** np.frexp(high / 4 - low / 4)[1]
    origin = np.nan_to_num(low)

    @np.errstate(all="ignore")
    def central_sums(start: int, stop: int) -> Floats:
        gaps = (read(start, stop) - origin) / unit
        missing = np.isnan(gaps)
        count = len(gaps) - np.count_nonzero(missing, axis=0)
        gaps[missing] = 0
        mean = gaps.sum(axis=0) / np.maximum(count, 1)
        gaps -= mean
        gaps[missing] = 0
        squares = gaps * gaps
        return np.stack([count, mean, squares.sum(axis=0), (squares * gaps).sum(axis=0)])

    counts, means, squares, cubes = np.stack(map_ranges(central_sums, len(rows), size), axis=1)
    total = counts.sum(axis=0)
    mean = (counts * means).sum(axis=0) / total
    offsets = means - mean
    variance = (squares + counts * offsets**2).sum(axis=0) / total
    third = (cubes + 3 * offsets * squares + counts * offsets**3).sum(axis=0) / total
    return Moments(low, high, origin + mean * unit, np.sqrt(variance) * unit, third / variance**1.5)
