"""A map's first weights, and Kohonen's online rule.

Each presented row pulls its best-matching unit towards itself, and the units around that one on
the lattice less strongly. The pull and its radius shrink as training goes on.

A large map takes two shortcuts. While the radius is wide, many units move as one and few rows place
them, so most rows are skipped. And a row's winner is mostly sought near its last one, as in
Kohonen's shortcut winner search.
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
_LARGE_MAP = 1024  # units
_STEPS_PER_PATCH = 400  # enough to place a patch of radius^2 units, which moves as one
_MOST_STEPS_PER_UNIT = 100  # caps the share of rows that a long schedule skips
_SEARCH_REACH = 4  # lines of the lattice, beyond the radius
_EPOCHS_PER_FULL_SEARCH = 8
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
    winners = np.full(len(points) if len(weights) > _LARGE_MAP else 0, -1)
    batch = max(_WORK_PER_REPORT // columns.size, 1)
    for step in range(0, schedule.n_steps, len(points)):
        order = rng.permutation(len(points))
        for start in range(0, len(order), batch):
            rows = order[start : start + batch]
            _present(points, origin, rows, step + start, schedule, lattice, columns, winners)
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
    winners: Ints,
) -> None:
    """`winners` holds each row's last one on a large map, and is otherwise empty."""
    point, squared = np.empty(len(origin)), np.empty(columns.shape[1])
    cells, spacing = lattice.cells, lattice.spacing
    factors = np.empty((3, max(cells[0, -1], cells[1, -1], cells[2, -1]) + 2))
    units_per_x = len(squared) // (lattice.positions[-1, 0] + 1)
    thinning = min(schedule.n_steps / len(squared), _MOST_STEPS_PER_UNIT) / _STEPS_PER_PATCH
    for i in range(len(rows)):
        row, step = rows[i], first_step + i
        time = step / schedule.n_steps
        radius = schedule.radius * (LAST_RADIUS / schedule.radius) ** time
        start, stop = 0, len(squared)
        if len(winners):
            if step % max(int(thinning * radius * radius), 1):
                continue
            if winners[row] >= 0 and (step // len(points) + row) % _EPOCHS_PER_FULL_SEARCH:
                start, stop = _band(winners[row], int(radius) + _SEARCH_REACH, units_per_x, stop)
        for f in range(len(point)):
            point[f] = points[row, f] - origin[f]
        squared_distances(point, columns, start, squared[start:stop])
        winner = start + max(two_nearest(squared[start:stop])[0], 0)
        if len(winners):
            winners[row] = winner

        rate = schedule.rate * LAST_RATE_SHARE**time
        reach = int(radius * (1.0 if schedule.is_bubble else _GAUSSIAN_REACH) + 0.5)
        start, stop = _band(winner, reach, units_per_x, len(squared))
        rates = squared[start:stop]  # reuses the memory of distances no longer needed
        if schedule.is_bubble:
            _bubble(cells, spacing, winner, radius, rate, start, rates)
        else:
            _gaussian(cells, spacing, winner, radius, rate, start, rates, factors)
        for f in range(len(point)):
            target, weights = point[f], columns[f, start:stop]
            for j in range(len(rates)):
                weights[j] += rates[j] * (target - weights[j])


@kernel
def _band(unit: int, reach: int, units_per_x: int, n_units: int) -> tuple[int, int]:
    """The range of the units whose x is within `reach` of this one's."""
    x = unit // units_per_x
    return max(x - reach, 0) * units_per_x, min((x + reach + 1) * units_per_x, n_units)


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
