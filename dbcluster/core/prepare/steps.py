"""The steps that turn values into a point. Each is a name and a matrix of fitted numbers.

A step takes an array of rows by values, in which NaN is missing, and its matrix has a column for
each of those values. `apply_step` in sql/33_prepare_row.sql does the same arithmetic for one row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.geometry.globe import to_degrees, unit_vectors
from dbcluster.core.prepare.prototypes import nearest_prototypes


@dataclass(frozen=True, eq=False)
class Step:
    name: ClassVar[str]
    mixes: ClassVar[bool] = False  # whether a result depends on all of the values
    numbers: Floats = field(default_factory=lambda: np.empty((0, 0)))

    def apply(self, values: Floats) -> Floats:
        """Leaves `values` as they are."""
        raise NotImplementedError

    def undo(self, values: Floats) -> Floats:
        """Back towards the table's units. A step that only repairs values has nothing to undo."""
        return values


class Single(Step):
    """Rounds to single precision. JSON spells a `real` as a short decimal, which this undoes."""

    name = "single"

    @np.errstate(over="ignore")
    def apply(self, values: Floats) -> Floats:
        sizes = np.abs(values)
        return np.where((sizes > 1e-37) & (sizes < 1e38), values.astype(np.float32), values)


class Blank(Step):
    """A row for each code that stands for "no value"."""

    name = "blank"

    def apply(self, values: Floats) -> Floats:
        return np.where(np.isin(values, self.numbers), np.nan, values)


class Fill(Step):
    """One row: what stands in for a missing value."""

    name = "fill"

    def apply(self, values: Floats) -> Floats:
        missing = np.isnan(values)
        return np.where(missing, self.numbers[0], values) if missing.any() else values


class Log(Step):
    """sign(x) ln(1 + |x| / unit). One row: the unit."""

    name = "log"

    def apply(self, values: Floats) -> Floats:
        return np.copysign(np.log1p(np.abs(values) / self.numbers[0]), values)

    def undo(self, values: Floats) -> Floats:
        return np.copysign(np.expm1(np.abs(values)) * self.numbers[0], values)


class Scale(Step):
    """(x - centre) / spread. Two rows: the centre and the spread."""

    name = "scale"

    def apply(self, values: Floats) -> Floats:
        scaled = values - self.numbers[0]
        scaled /= self.numbers[1]
        return scaled

    def undo(self, values: Floats) -> Floats:
        return values * self.numbers[1] + self.numbers[0]


class OneHot(Step):
    """A category's position becomes a 0 or 1 for each category. One number: how many they are."""

    name = "one_hot"

    def apply(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), np.nan, values == np.arange(self.numbers[0, 0]))


class Weight(Step):
    """Multiplies every value by one number."""

    name = "weight"

    def apply(self, values: Floats) -> Floats:
        return values * self.numbers[0, 0]

    def undo(self, values: Floats) -> Floats:
        return values / (self.numbers[0, 0] or np.nan)


class FillAlike(Step):
    """Fills a row's gaps from the nearest of some typical rows, which are the matrix's rows."""

    name = "fill_alike"

    def apply(self, values: Floats) -> Floats:
        missing = np.isnan(values)
        if not np.count_nonzero(missing):
            return values
        rows, filled = np.flatnonzero(missing.any(axis=1)), values.copy(order="K")
        known = np.ascontiguousarray(values[rows])
        nearest = self.numbers[nearest_prototypes(known, self.numbers)]
        filled[rows] = np.where(missing[rows], nearest, known)
        return filled


class Project(Step):
    """Onto principal components. The first row is the mean, and each further one a component."""

    name = "project"
    mixes = True

    def apply(self, values: Floats) -> Floats:
        return (values - self.numbers[0]) @ self.numbers[1:].T

    def undo(self, values: Floats) -> Floats:
        return values @ self.numbers[1:] + self.numbers[0]


class Globe(Step):
    """Latitude and longitude, in degrees, become a point on the unit sphere."""

    name = "globe"
    mixes = True

    def apply(self, values: Floats) -> Floats:
        return unit_vectors(*values.T)

    def undo(self, values: Floats) -> Floats:
        return np.ascontiguousarray(to_degrees(values).T)


class UnitLength(Step):
    """Keeps only a row's direction. A row of zeros stays one."""

    name = "unit_length"
    mixes = True

    def apply(self, values: Floats) -> Floats:
        rows = np.ascontiguousarray(values)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        return rows / np.where(lengths == 0, np.inf, lengths)[:, None]


STEPS = {step.name: step for step in Step.__subclasses__()}


def apply_steps(steps: Sequence[Step], values: Floats) -> Floats:
    for step in steps:
        values = step.apply(values)
    return values


def undo_steps(steps: Sequence[Step], values: Floats) -> Floats:
    for step in reversed(steps):
        values = step.undo(values)
    return values


def as_rows(values: Floats) -> Floats:
    """Part of a column as the first step takes it: rows of doubles, with NaN for an infinity."""
    rows = np.asarray(values, np.float64).reshape(len(values), math.prod(values.shape[1:]))
    infinite = np.isinf(rows)
    return np.where(infinite, np.nan, rows) if np.count_nonzero(infinite) else rows
