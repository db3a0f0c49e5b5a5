"""How finely the rows were recorded, which limits what a distance between them can mean."""

import math

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.geometry.space import EUCLIDEAN, GOWER, MANHATTAN, PRECOMPUTED, Space

_SAMPLE_SIZE = 2048
_LEAST_SLACK, _MOST_SLACK = 1e-9, 1e-3  # as shares of the distance
_MIN_LEVELS = 4  # fewer values are more likely groups than points on a scale
_MIN_REPEATS = 4


def with_rounding(space: Space, distance: float) -> float:
    """The most that a computed distance can be, where the written numbers are `distance` apart.

    Floats can't hold 0.1, so 0.4 - 0.3 comes out above it. The error grows with the size of the
    values, and is far larger where they were stored as `real`.
    """
    is_given = space.metric == PRECOMPUTED
    values = np.nan_to_num(_sample(space.table)[:, :1] if is_given else _sample(space.points))
    with np.errstate(over="ignore"):
        is_single = (values.astype(np.float32) == values).all(axis=0)
    is_whole = (values.round() == values).all(axis=0)
    precisions = np.select([is_whole, is_single], [0.0, 2.0**-22], 2.0**-50)
    errors = precisions * (distance if is_given else np.abs(values).max(axis=0))
    slack = math.hypot(*errors)
    return distance + min(max(slack, _LEAST_SLACK * distance), _MOST_SLACK * distance)


def across_grid(space: Space, distance: float) -> float:
    """`distance` along the other columns, plus one step along the coarsest scale of values.

    A column of counts or ratings lays the rows out in stripes. The empty space between two
    neighbouring values comes from the scale, and says nothing about groups.
    """
    steps = _grid_steps(space, _MIN_LEVELS)
    if space.metric == GOWER:
        steps *= space.table[0] / space.table[0].sum()
    step = float(steps.max()) * (1 + 1e-6)
    return math.hypot(step, distance) if space.metric == EUCLIDEAN else step + distance


def dequantised(space: Space, rng: np.random.Generator) -> Space:
    """The rows with each count, rating or flag spread evenly over its step, so without stripes."""
    noise = rng.random(space.points.shape) - 0.5
    return space._replace(points=space.points + noise * _grid_steps(space, min_levels=2))


def _grid_steps(space: Space, min_levels: int) -> Floats:
    """By column; 0 where the values are no points on a scale."""
    if space.metric not in (EUCLIDEAN, MANHATTAN, GOWER):
        return np.zeros(space.points.shape[1])
    steps = np.array([_widest_step(column, min_levels) for column in _sample(space.points).T])
    return steps * (1 - space.table[1]) if space.metric == GOWER else steps


def _sample(rows: Floats) -> Floats:
    if len(rows) <= _SAMPLE_SIZE:
        return np.asarray(rows)
    # At random, as a fixed stride could fall in step with a column that cycles.
    return rows[np.sort(np.random.default_rng(0).integers(len(rows), size=_SAMPLE_SIZE))]


def _widest_step(values: Floats, min_levels: int) -> float:
    """The widest space between two much-repeated values that is like the spaces beside it."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < min_levels:
        return 0.0
    steps = np.diff(levels)
    padded = np.pad(steps, 1, mode="reflect")
    ratios = steps / np.minimum(padded[:-2], padded[2:])
    is_usual = (ratios > 1 / 1.9) & (ratios < 1.9)  # a skipped value makes it 2
    is_repeated = np.minimum(counts[:-1], counts[1:]) >= max(_MIN_REPEATS, len(values) / 100)
    return float(steps[is_usual & is_repeated].max(initial=0.0))
