"""Spaces that take each route of the neighbour searches, and distances worked out apart."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from dbcluster.core.geometry import space as spaces
from dbcluster.core.geometry.space import Space

# A tree up to 24 columns; beyond, matrix products for squared gaps and brute force for the rest.
every_route = pytest.mark.parametrize(
    ("metric", "n_columns"),
    [
        *[("euclidean", n_columns) for n_columns in (1, 2, 5, 40)],
        *[(metric, size) for metric in ("manhattan", "cosine", "gower") for size in (3, 30)],
        ("haversine", 3),
        ("precomputed", 2),
    ],
)


def make_space(metric, n_rows, n_columns, *, on_grid=False):
    """Blobs. On a grid of whole numbers they have many ties and copies."""
    rng = np.random.default_rng(n_rows + n_columns)
    centres = rng.normal(0, 12, (6, n_columns))
    points = centres[rng.integers(6, size=n_rows)] + rng.normal(0, 3, (n_rows, n_columns))
    if on_grid:
        points = points.round()
    if metric == "precomputed":
        return spaces.given_distances(cdist(points, points))
    if metric == "gower":
        return _mixed_space(points, rng)
    if metric in ("cosine", "haversine"):
        points += 0.25
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Space(points, spaces.METRICS[metric])


def _mixed_space(points, rng):
    is_category = np.arange(points.shape[1]) % 3 == 2
    points = np.where(is_category, points.round() % 3, points / 64)
    points[:, 1:][rng.random(points[:, 1:].shape) < 0.03] = np.nan
    weights = 2.0 ** rng.integers(3, size=len(is_category))
    return Space(points, spaces.GOWER, np.array([weights, is_category]))


def plain_distances(space, queries):
    """From each query to each row."""
    points = space.points
    if space.metric == spaces.PRECOMPUTED:
        return space.table[np.ix_(queries[:, 0].astype(int), points[:, 0].astype(int))]
    if space.metric == spaces.HAVERSINE:
        return spaces.EARTH_RADIUS_METRES * haversine_distances(_angles(queries), _angles(points))
    if space.metric == spaces.GOWER:
        total = weights = 0.0
        for f, (weight, is_category) in enumerate(space.table.T):
            gaps = np.abs(queries[:, f, None] - points[:, f])
            total += weight * (gaps > 0 if is_category else np.nan_to_num(gaps))
            weights += weight * ~np.isnan(gaps)
        return total / weights
    names = {spaces.EUCLIDEAN: "euclidean", spaces.MANHATTAN: "cityblock", spaces.COSINE: "cosine"}
    return cdist(queries, points, names[space.metric])


def mutual_reachability(space, min_points):
    matrix = plain_distances(space, space.points)
    cores = np.partition(matrix, min_points - 1, axis=1)[:, min_points - 1]
    return np.maximum(matrix, np.maximum.outer(cores, cores))


def _angles(points):
    return np.column_stack([np.arcsin(points[:, 2]), np.arctan2(points[:, 1], points[:, 0])])
