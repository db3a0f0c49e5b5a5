"""Euclidean coordinates for a sample from any space, so that it can be compared with noise.

Given distances go through landmark multidimensional scaling (de Silva and Tenenbaum 2004), a sphere
through a map projection, and Gower's distance gives its numeric features.
"""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import GOWER, PRECOMPUTED, Space

_LANDMARKS = 150
_FEW_VALUES = 64
_STEP_ROWS = 1000
_CURVED_COLUMNS = 8  # a sphere of more dimensions passes for a Gaussian blob as it is


def flat_points(space: Space, rows: Ints) -> Floats:
    """Centred coordinates for shuffled rows; there may be no column. Categories are left out."""
    points = space.points[rows]
    if space.metric == PRECOMPUTED:
        points = _classical_scaling(space.table, points[:, 0].astype(np.int64))
    elif space.metric == GOWER:
        points = _gower_numbers(points, space.table)
    elif space.is_spherical and points.shape[1] <= _CURVED_COLUMNS:
        points = _unrolled(points)
    points -= points[0].copy()  # so that a constant column comes out as exactly 0
    points -= points.mean(axis=0)
    return points


def _classical_scaling(table: Floats, rows: Ints) -> Floats:
    """Coordinates that reproduce the distances to the first rows, as far as any can."""
    squares = table[np.ix_(rows, rows[:_LANDMARKS])] ** 2
    squares -= squares[:_LANDMARKS].mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(-squares[:_LANDMARKS] / 2)
    # Axes no larger than the negative ones only describe how the distance bends.
    real = values > min(max(-3 * values[0], 1e-9 * values[-1]), values[-1] / 2)
    points: Floats = squares @ (vectors[:, real] / np.sqrt(values[real])) / -2
    return points


def _gower_numbers(points: Floats, table: Floats) -> Floats:
    kept = (table[1] == 0) & (table[0] > 0) & ~np.isnan(points).all(axis=0)
    numbers = np.ascontiguousarray(points[:, kept] * table[0, kept])
    # A mean in place of each missing value would look like a cluster.
    for column in numbers.T:
        missing = np.isnan(column)
        column[missing] = np.resize(column[~missing], missing.sum())
    return numbers


def _unrolled(points: Floats) -> Floats:
    """The azimuthal equidistant map about the mean direction."""
    pole = points.mean(axis=0)
    length = np.linalg.norm(pole)
    pole = pole / length if length > 1e-9 else points[0]
    heights = points @ pole
    tangents = points - np.outer(heights, pole)
    sines = np.linalg.norm(tangents, axis=1)
    if not (sines > 1e-12).any():
        return points
    unrolled: Floats = tangents * (np.arctan2(sines, heights) / np.maximum(sines, 1e-300))[:, None]
    return unrolled


def smoothed(points: Floats, rng: np.random.Generator) -> Floats:
    """Spreads ratings and counts over their steps, or each of their values would be a cluster.

    A flag among measurements does part the rows, so it stays as it is.
    """
    most = min(_FEW_VALUES, len(points) // 8)
    ascending = np.sort(points[:_STEP_ROWS], axis=0)
    rises = np.diff(ascending, axis=0)
    n_steps = np.count_nonzero(rises, axis=0)
    is_stepped = (n_steps > 0) & (n_steps < most)
    if (n_steps >= most).any():
        is_stepped &= n_steps > 1
    if not is_stepped.any():
        return points
    steps = np.where(rises > 0, rises, np.inf).min(axis=0)
    return points + np.where(is_stepped, steps, 0) * rng.uniform(-0.5, 0.5, points.shape)
