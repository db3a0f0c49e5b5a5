"""Self-organising maps (Kohonen, 1990, "The self-organizing map").

A map is a lattice of units, each with a weight vector among the rows. Training draws the weights
to the rows so that units which touch stay alike (training.py). Each row then belongs to its nearest
unit, and k-means groups the units into clusters, so one trained map serves every k.
"""

import math

import numpy as np

from dbcluster.algorithms import KMEANS
from dbcluster.core.algorithms.clustering import Clusterer, Clustering, Map, Problem
from dbcluster.core.algorithms.kmeans import NearestCentre, nearest_centres
from dbcluster.core.algorithms.som.best_matching_units import match_rows
from dbcluster.core.algorithms.som.lattice import Lattice, build_lattice
from dbcluster.core.algorithms.som.training import Schedule, pca_weights, random_weights, train
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.errors import UnreachableKError
from dbcluster.options import Options

_LARGEST_DEFAULT_SIDE = 20
_STEPS_PER_UNIT = 200
_MOST_DEFAULT_EPOCHS = 200
_GROUPING_ROWS = 4_000


def begin(problem: Problem, progress: Progress) -> Clusterer:
    space, options, grid = problem.space, problem.options, _grid(problem)
    lattice = build_lattice(grid, options.topology == "hexagonal")
    wanted = math.ceil(_STEPS_PER_UNIT * math.prod(grid) / space.n_rows)
    epochs = options.epochs or min(wanted, _MOST_DEFAULT_EPOCHS)
    weights = _fit_weights(problem, lattice, epochs, part(progress, 0.0, 0.85))
    matches = match_rows(space, weights, lattice, part(progress, 0.85, 1.0))

    def cluster(k: int, progress: Progress) -> Clustering:
        unit_labels = _group_units(problem, weights, matches.hits, k, progress)
        return Clustering(
            unit_labels[matches.row_units],
            NearestCentre(weights, unit_labels),
            som=Map(
                lattice.positions,
                weights,
                matches.hits,
                matches.u_heights,
                unit_labels,
                matches.row_units,
            ),
            measures=matches.measures,
            chosen={"grid": grid, "epochs": epochs},
        )

    return cluster


def _grid(problem: Problem) -> list[int]:
    """By default a square of about 5 sqrt(rows) units."""
    side = math.ceil(math.sqrt(5 * math.sqrt(problem.space.n_rows)))
    return problem.options.grid or [min(side, _LARGEST_DEFAULT_SIDE)] * 2


def _fit_weights(problem: Problem, lattice: Lattice, epochs: int, progress: Progress) -> Floats:
    points, options = problem.space.points, problem.options
    rng = np.random.default_rng(options.seed)
    origin = points[0].copy()  # subtracting a row removes a large offset with no rounding
    start = random_weights if options.init == "random" else pca_weights
    schedule = Schedule(
        n_steps=epochs * len(points),
        rate=options.learning_rate,
        radius=max(float(lattice.positions.max() + 1) / 2, 1.0),
        is_bubble=options.neighborhood == "bubble",
    )
    first_weights = start(points, origin, lattice, rng)
    weights = origin + train(points, origin, first_weights, lattice, schedule, rng, progress)
    if problem.space.is_spherical:
        weights[~weights.any(axis=1)] = origin  # the sphere's centre has no direction
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return weights


def _group_units(
    problem: Problem, weights: Floats, hits: Ints, k: int, progress: Progress
) -> Labels:
    """k-means on the units, each repeated in proportion to its rows."""
    n_hit = np.count_nonzero(hits)
    if k > n_hit:
        raise UnreachableKError(
            f"k is {k}, but the rows fall on only {n_hit} of the map's {len(hits)} units. "
            "Lower k, or use a larger grid if there are more distinct rows than that."
        )
    repeats = np.ceil(hits * min(1.0, _GROUPING_ROWS / hits.sum())).astype(np.int64)
    units = problem.space._replace(points=np.repeat(weights, repeats, axis=0))
    grouping = KMEANS.begin(Problem(units, Options(seed=problem.options.seed)), silent)(k, progress)
    assert grouping.centres is not None
    return nearest_centres(weights, grouping.centres)


def memory(problem: Problem, k: int) -> int:
    n_rows, n_columns = problem.space.points.shape
    n_units = math.prod(_grid(problem))
    return 32 * n_rows + 8 * (n_columns + 32) * (8 * n_units + 4 * min(n_rows, _GROUPING_ROWS))
