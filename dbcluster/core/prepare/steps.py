"""The steps that turn values into a point. Each is a name and a matrix of fitted numbers.

A step takes an array of rows by values, in which NaN is missing, and its matrix has a column for
each of those values. `apply_step` in sql/33_predict.sql does the same arithmetic for one row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from dbcluster.core.data.arrays import Floats


@dataclass(frozen=True, eq=False)
class Step:
    name: ClassVar[str]
    numbers: Floats = field(default_factory=lambda: np.empty((0, 0)))

    def apply(self, values: Floats) -> Floats:
        """Leaves `values` as they are."""
        raise NotImplementedError

    def undo(self, values: Floats) -> Floats:
        """Back towards the table's units. A step that only repairs values has nothing to undo."""
        return values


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


class Globe(Step):
    """Latitude and longitude, in degrees, become a point on the unit sphere."""

    name = "globe"

    def apply(self, values: Floats) -> Floats:
        latitude, longitude = np.radians(values.T)
        ring = np.cos(latitude)
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)

    def undo(self, values: Floats) -> Floats:
        x, y, z = values.T
        return np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], axis=1))


class UnitLength(Step):
    """Keeps only a row's direction. A row of zeros stays one."""

    name = "unit_length"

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
    rows = np.asarray(values, np.float64).reshape(len(values), -1)
    infinite = np.isinf(rows)
    return np.where(infinite, np.nan, rows) if infinite.any() else rows
