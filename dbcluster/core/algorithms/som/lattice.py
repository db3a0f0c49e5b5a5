"""Where a map's units sit, and which of them touch."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from dbcluster.core.data.arrays import Bools, Floats, Ints

_TOUCHING = 1.01  # along every axis, so rectangular diagonals touch too


class Lattice(NamedTuple):
    """Units in the order of x, then y, then z. Neighbours in a line are 1 apart."""

    positions: Ints  # x, y, z
    cells: Ints  # axes x units: coordinates as whole multiples of `spacing`
    spacing: Floats

    @property
    def coordinates(self) -> Floats:
        return self.cells.T * self.spacing

    def touching_pairs(self) -> Ints:
        pairs = KDTree(self.coordinates).query_pairs(_TOUCHING, p=np.inf, output_type="ndarray")
        return pairs.astype(np.int64)

    def touch(self, units: Ints, others: Ints) -> Bools:
        touching = np.ones(len(units), dtype=np.bool_)
        for cells, spacing in zip(self.cells, self.spacing, strict=True):
            touching &= np.abs(cells[units] - cells[others]) * spacing <= _TOUCHING
        return touching


def build_lattice(grid: list[int], hexagonal: bool) -> Lattice:
    cells = np.indices([*grid, 1][:3]).reshape(3, -1)
    positions = cells.T.copy()
    if not hexagonal:
        return Lattice(positions, cells, np.ones(3))
    cells[0] = 2 * cells[0] + cells[1] % 2  # odd lines sit half a step along
    return Lattice(positions, cells, np.array([0.5, math.sqrt(3) / 2, 1.0]))
