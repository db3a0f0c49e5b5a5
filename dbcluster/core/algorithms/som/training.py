"""A map's first weights, and Kohonen's online rule.

Each presented row pulls its best-matching unit towards itself, and the units around that one on
the lattice less strongly. The pull and its radius shrink as training goes on.
"""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.som.lattice import Lattice
from dbcluster.core.algorithms.two_nearest import two_nearest
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.data.sampling import sample_rows
from dbcluster.core.geometry.axes import leading_subspace
from dbcluster.core.geometry.space import squared_distances
from dbcluster.runtime.jit import kernel

LAST_RADIUS = 0.3
LAST_RATE_SHARE = 0.04
_GAUSSIAN_REACH = 7.5  # in radii; the pull beyond is under 1e-12
_WORK_PER_REPORT = 2**27
_PCA_ROWS = 2_000
_SUBSPACE_SIZE = 12
_SHEET_HALF_WIDTH = 1.5  # standard deviations from the map's middle to its edge


class Schedule(NamedTuple):
    """The rate and the radius fall geometrically over `n_steps`."""

    n_steps: int
    rate: float
    radius: float
    is_bubble: bool


def train(
    points: Floats,
    origin: Floats,
    weights: Floats,
    lattice: Lattice,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: Progress,
) -> Floats:
    """Presents the rows, shuffled anew in each epoch. Weights are measured from `origin`."""
    columns = weights.T.copy()
    batch = max(_WORK_PER_REPORT // columns.size, 1)
    for step in range(0, schedule.n_steps, len(points)):
        order = rng.permutation(len(points))
        for start in range(0, len(order), batch):
            rows = order[start : start + batch]
            _present(points, origin, rows, step + start, schedule, lattice, columns)
            progress((step + start + len(rows)) / schedule.n_steps)
    return columns.T.copy()


@kernel
def _present(
    points: Floats,
    origin: Floats,
    rows: Ints,
    first_step: int,
    schedule: Schedule,
    lattice: Lattice,
    columns: Floats,
) -> None:
    point, squared = np.empty(len(origin)), np.empty(columns.shape[1])
    cells, spacing = lattice.cells, lattice.spacing
    factors = np.empty((3, max(cells[0, -1], cells[1, -1], cells[2, -1]) + 2))
    units_per_x = len(squared) // (lattice.positions[-1, 0] + 1)
    for i in range(len(rows)):
        for f in range(len(point)):
            point[f] = points[rows[i], f] - origin[f]
        squared_distances(point, columns, 0, squared)
        winner = max(two_nearest(squared)[0], 0)

        time = (first_step + i) / schedule.n_steps
        rate = schedule.rate * LAST_RATE_SHARE**time
        radius = schedule.radius * (LAST_RADIUS / schedule.radius) ** time
        reach = int(radius * (1.0 if schedule.is_bubble else _GAUSSIAN_REACH) + 0.5)
        start = max(winner // units_per_x - reach, 0) * units_per_x
        stop = min((winner // units_per_x + reach + 1) * units_per_x, len(squared))
        rates = squared[start:stop]  # for the units within reach; the distances are done with
        if schedule.is_bubble:
            _bubble(cells, spacing, winner, radius, rate, start, rates)
        else:
            _gaussian(cells, spacing, winner, radius, rate, start, rates, factors)
        for f in range(len(point)):
            target, weights = point[f], columns[f, start:stop]
            for j in range(len(rates)):
                weights[j] += rates[j] * (target - weights[j])


@kernel
def _bubble(
    cells: Ints, spacing: Floats, winner: int, radius: float, rate: float, start: int, rates: Floats
) -> None:
    rates[:] = 0.0
    for axis in range(3):
        along, centre, step = cells[axis, start:], cells[axis, winner], spacing[axis]
        for j in range(len(rates)):
            rates[j] += ((along[j] - centre) * step) ** 2
    for j in range(len(rates)):
        rates[j] = rate if rates[j] <= radius * radius + 1e-9 else 0.0


@kernel
def _gaussian(
    cells: Ints,
    spacing: Floats,
    winner: int,
    radius: float,
    rate: float,
    start: int,
    rates: Floats,
    factors: Floats,
) -> None:
    """The Gaussian is a product over the axes, which spares an exponential for each unit."""
    rates[:] = rate
    for axis in range(3):
        last = cells[axis, -1]
        if last == 0 and axis > 0:
            continue
        # exp(-c d^2) for d = 0, 1, 2, ... by running products
        ratio = math.exp(-0.5 * (spacing[axis] / radius) ** 2)
        factor, squared_ratio = 1.0, ratio * ratio
        for steps_apart in range(last + 2):
            factors[axis, steps_apart] = factor
            factor = factor * ratio if factor > 1e-20 else 0.0  # subnormals are slow
            ratio = ratio * squared_ratio if factor > 0 else 0.0
        along, centre = cells[axis, start:], cells[axis, winner]
        for j in range(len(rates)):
            rates[j] *= factors[axis, np.uint64(abs(along[j] - centre))]


def random_weights(
    points: Floats, origin: Floats, lattice: Lattice, rng: np.random.Generator
) -> Floats:
    """Random rows, measured from `origin`."""
    n_units = len(lattice.positions)
    return points[rng.choice(len(points), n_units, replace=n_units > len(points))] - origin


def pca_weights(
    points: Floats, origin: Floats, lattice: Lattice, rng: np.random.Generator
) -> Floats:
    """A flat sheet through the mean, its longest side along the first principal component."""
    sample = points[sample_rows(len(points), _PCA_ROWS, rng)] - origin
    mean = sample.mean(axis=0)
    components = _components(sample - mean, rng)[:3]
    coordinates = lattice.coordinates
    halves = coordinates.max(axis=0) / 2
    axes = np.argsort(-halves, kind="stable")[: len(components)]
    spread = (coordinates - halves) / np.where(halves > 0, halves, 1.0)
    return mean + _SHEET_HALF_WIDTH * spread[:, axes] @ components


def _components(centred: Floats, rng: np.random.Generator) -> Floats:
    """The leading principal directions, each as long as its standard deviation."""
    basis = leading_subspace(centred, _SUBSPACE_SIZE, rng)
    _, lengths, rotation = np.linalg.svd(centred @ basis, full_matrices=False)
    directions = rotation @ basis.T
    signs = np.sign(directions[np.arange(len(directions)), np.abs(directions).argmax(axis=1)])
    return directions * (signs * lengths / np.sqrt(len(centred)))[:, None]
