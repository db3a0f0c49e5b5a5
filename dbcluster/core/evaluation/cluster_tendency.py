"""Signs of structure in the distances to near neighbours. Points come in random order."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from dbcluster.core.data.arrays import Floats
from dbcluster.core.evaluation.distance_tiles import DistanceTiles
from dbcluster.core.geometry.axes import principal_axes
from dbcluster.core.geometry.duplicates import distinct_rows
from dbcluster.core.geometry.space import Space

_MOST_ROWS = 2000
_PROBES = 300
_MOST_COLUMNS = 24
_RANKS = (1, 5)
# Neighbours in a uniform box are this much nearer than in a Gaussian of the same covariance.
_UNIFORM_RATIO = np.sqrt(6 / (np.pi * np.e))
_STANDARD_ERRORS = 3.0
_SHUFFLES = 6
_FEW_ROWS = 200


def distances_to_others(space: Space, n_probes: int) -> Floats:
    """Distances from the first rows to every row, with infinity for a row to itself."""
    between = DistanceTiles(space).between(range(min(n_probes, space.n_rows)), range(space.n_rows))
    np.fill_diagonal(between, np.inf)
    return between


def hopkins(points: Floats, n_probes: int, rng: np.random.Generator) -> float:
    """0.5 for uniform data, and near 1 where most of the bounding box is empty."""
    points = points / np.abs(points).max()  # the ratio has no unit, and squares stay in range
    low, high = points.min(axis=0), points.max(axis=0)
    probes = rng.uniform(low, high, (n_probes, len(low)))
    both = Space(np.concatenate([probes, points]))
    nearest = distances_to_others(both, 2 * n_probes)[:, n_probes:].min(axis=1)
    return float(nearest[:n_probes].sum() / nearest.sum())


def has_close_neighbours(points: Floats, rng: np.random.Generator) -> bool:
    """Whether neighbours are nearer than uniform or Gaussian data of this covariance allow."""
    points = points[:_MOST_ROWS]
    if points.shape[1] > _MOST_COLUMNS:
        points = points @ rng.normal(size=(points.shape[1], _MOST_COLUMNS))
    points = points[distinct_rows(Space(points), rng.normal)]
    if len(points) <= 2 * max(_RANKS):
        return False
    found = _log_neighbour_distances(points)
    expected = _log_neighbour_distances(_gaussian_like(points, rng))
    # Neighbours share their distances, the more so the higher the rank.
    shared = np.sqrt(1 + np.array(_RANKS) * len(found) / len(points))
    errors = expected.std(axis=0) * shared * np.sqrt(2 / len(found))
    limits = expected.mean(axis=0) + np.log(_UNIFORM_RATIO) - _STANDARD_ERRORS * errors
    return bool((found.mean(axis=0) < limits).any())


def falls_apart(points: Floats) -> bool:
    """Whether few rows, each linked to its nearest, form more than one island."""
    if not 12 < len(points) <= _FEW_ROWS:
        return False
    # Along a line, one chance gap is enough to part the rows, so it takes more links.
    squares = np.linalg.svd(points, compute_uv=False) ** 2
    n_links = (9 if squares[0] > 0.9 * squares.sum() else 6) + len(points) // 60
    between = distances_to_others(Space(points), len(points))
    reach = np.partition(between, n_links - 1, axis=1)[:, n_links - 1, None]
    return bool(connected_components(between <= reach, directed=False)[0] > 1)


def categories_go_together(space: Space, rng: np.random.Generator) -> bool:
    """Whether Gower neighbours move apart when each category column is shuffled."""
    categories = np.flatnonzero(space.table[1])
    if not len(categories) or space.n_rows <= 2 * max(_RANKS):
        return False

    def reach(points: Floats) -> float:
        between = distances_to_others(space._replace(points=points), len(points))
        n_near = max(2, len(points) // 8)
        return float(np.partition(between, n_near, axis=1)[:, :n_near].mean())

    points = space.points[:200].copy()
    found, shuffled = reach(points), []
    for _ in range(_SHUFFLES):
        points[:, categories] = rng.permuted(points[:, categories], axis=0)
        shuffled.append(reach(points))
    return bool(found < 0.97 * np.mean(shuffled) - _STANDARD_ERRORS * np.std(shuffled))


def _gaussian_like(points: Floats, rng: np.random.Generator) -> Floats:
    """Gaussian points whose covariance has exactly the same eigenvalues."""
    squares = principal_axes(points - points.mean(axis=0))[0][: len(points) - 1]
    noise = rng.normal(size=(len(points), len(squares)))
    noise -= noise.mean(axis=0)
    own_squares, axes = principal_axes(noise)
    like: Floats = noise @ (axes * np.sqrt(squares / own_squares))
    return like


def _log_neighbour_distances(points: Floats) -> Floats:
    nearest = np.partition(distances_to_others(Space(points), _PROBES), max(_RANKS), axis=1)
    ranked = np.sort(nearest[:, : max(_RANKS)], axis=1)[:, np.array(_RANKS) - 1]
    logs: Floats = np.log(np.maximum(ranked, np.finfo(np.float64).tiny))
    return logs
