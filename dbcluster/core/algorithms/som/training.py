"""The online rule: each presented row pulls its nearest unit, and the units around that."""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.least_two import least_two
from dbcluster.core.algorithms.som.lattice import Lattice
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.space import squared_distances
from dbcluster.runtime.jit import kernel

LAST_RADIUS = 0.3
LAST_RATE_SHARE = 0.04
_GAUSSIAN_REACH = 7.5  # radii; the pull beyond is under 1e-12
_WORK_PER_REPORT = 2**27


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
    point, line = np.empty(len(origin)), np.empty(columns.shape[1])
    cells, spacing = lattice.cells, lattice.spacing
    factors = np.empty((3, max(cells[0, -1], cells[1, -1], cells[2, -1]) + 2))
    line_units = len(line) // (lattice.positions[-1, 0] + 1)  # the units that share an x
    for i in range(len(rows)):
        for f in range(len(point)):
            point[f] = points[rows[i], f] - origin[f]
        squared_distances(point, columns, 0, line)
        winner = max(least_two(line)[0], 0)

        time = (first_step + i) / schedule.n_steps
        rate = schedule.rate * LAST_RATE_SHARE**time
        radius = schedule.radius * (LAST_RADIUS / schedule.radius) ** time
        reach = int(radius * (1.0 if schedule.is_bubble else _GAUSSIAN_REACH) + 0.5)
        start = max(winner // line_units - reach, 0) * line_units
        stop = min((winner // line_units + reach + 1) * line_units, len(line))
        pulls = line[start:stop]
        if schedule.is_bubble:
            _bubble(cells, spacing, winner, radius, rate, start, pulls)
        else:
            _gaussian(cells, spacing, winner, radius, rate, start, pulls, factors)
        for f in range(len(point)):
            target, weights = point[f], columns[f, start:stop]
            for j in range(len(pulls)):
                weights[j] += pulls[j] * (target - weights[j])


@kernel
def _bubble(
    cells: Ints, spacing: Floats, winner: int, radius: float, rate: float, start: int, pulls: Floats
) -> None:
    pulls[:] = 0.0
    for axis in range(3):
        along, centre, step = cells[axis, start:], cells[axis, winner], spacing[axis]
        for j in range(len(pulls)):
            pulls[j] += ((along[j] - centre) * step) ** 2
    for j in range(len(pulls)):
        pulls[j] = rate if pulls[j] <= radius * radius + 1e-9 else 0.0


@kernel
def _gaussian(
    cells: Ints,
    spacing: Floats,
    winner: int,
    radius: float,
    rate: float,
    start: int,
    pulls: Floats,
    factors: Floats,
) -> None:
    """The Gaussian is a product over the axes, which spares an exponential for each unit."""
    pulls[:] = rate
    for axis in range(3):
        last = cells[axis, -1]
        if last == 0 and axis > 0:
            continue
        # exp(-c d^2) for d = 0, 1, 2, ... by running products
        ratio = math.exp(-0.5 * (spacing[axis] / radius) ** 2)
        factor, squared_ratio = 1.0, ratio * ratio
        for gap in range(last + 2):
            factors[axis, gap] = factor
            factor = factor * ratio if factor > 1e-20 else 0.0  # subnormals are slow
            ratio = ratio * squared_ratio if factor > 0 else 0.0
        along, centre = cells[axis, start:], cells[axis, winner]
        for j in range(len(pulls)):
            pulls[j] *= factors[axis, np.uint64(abs(along[j] - centre))]
