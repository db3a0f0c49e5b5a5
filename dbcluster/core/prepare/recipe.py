"""The fitted preparation, as plain data. Fits, cuts, scorings and predict() all apply it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import TypeVar

import numpy as np

from dbcluster.core.data.columns import Kind
from dbcluster.core.prepare.steps import OneHot, Project, Step
from dbcluster.options import Distance, Missing

SomeStep = TypeVar("SomeStep", bound=Step)

Bounds = tuple[float, float]
NO_BOUNDS = (-np.inf, np.inf)


@dataclass(frozen=True)
class Feature:
    """A source column, and the steps that its values take."""

    name: str
    kind: Kind
    width: int  # the length of a vector, else 1
    categories: list[str]
    weight: float  # gower applies it in the distance; for the others it is also a step
    steps: list[Step]
    spellings: dict[str, str] | None = None  # the category for each; None where they must match
    bounds: Bounds = NO_BOUNDS  # a row with a value beyond these takes no part in the fit

    def step(self, kind: type[SomeStep]) -> SomeStep | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    @property
    def is_one_hot(self) -> bool:
        return OneHot in map(type, self.steps)

    @cached_property
    def n_dimensions(self) -> int:
        return len(self.categories) if self.is_one_hot else self.width

    @property
    def dimensions(self) -> list[str]:
        """A name for each number that the feature becomes."""
        if self.is_one_hot:
            return [f"{self.name}={category}" for category in self.categories]
        if self.kind == "vector":
            return [f"{self.name}[{i + 1}]" for i in range(self.width)]
        return [self.name]


@dataclass(frozen=True)
class Recipe:
    """Each feature takes its own steps. The results, side by side, then take `row_steps`."""

    features: list[Feature]
    distance: Distance
    missing: Missing
    row_steps: list[Step] = field(default_factory=list)

    def widths(self) -> list[int]:
        """How many numbers each feature becomes."""
        return [each.n_dimensions for each in self.features]

    def of_only(self, chosen: Sequence[bool]) -> "Recipe":
        """The chosen features alone, without the steps that need the whole row."""
        return replace(self, features=list(compress(self.features, chosen)), row_steps=[])

    @property
    def unreduced(self) -> "Recipe":
        """Without the step onto principal components."""
        steps = [step for step in self.row_steps if not isinstance(step, Project)]
        return self if steps == self.row_steps else replace(self, row_steps=steps)

    @property
    def mixes_features(self) -> bool:
        """Whether a point's dimensions no longer belong to one feature each."""
        return any(step.mixes for step in self.row_steps)

    @property
    def allows_gaps(self) -> bool:
        """Whether a row that lacks a feature can still have most of those that carry weight."""
        return len(self.features) > 2 or any(each.weight == 0 for each in self.features)
