"""The fitted preparation, as plain data. Fits, cuts, scorings and predict() all apply it."""

from dataclasses import dataclass, field
from typing import Literal

from dbcluster.core.data.columns import Kind
from dbcluster.core.prepare.steps import OneHot, Step
from dbcluster.options import Distance, Options

# `pairwise` keeps the row, and leaves the feature out of its distances.
Missing = Literal["skip", "impute", "error", "pairwise"]


@dataclass(frozen=True)
class Feature:
    """A source column, and the steps that its values take."""

    name: str
    kind: Kind
    width: int  # the length of a vector, else 1
    categories: list[str]
    weight: float  # gower applies it in the distance; for the others it is also a step
    steps: list[Step]

    @property
    def is_one_hot(self) -> bool:
        return any(isinstance(step, OneHot) for step in self.steps)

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
        return [len(each.categories) if each.is_one_hot else each.width for each in self.features]


def missing_policy(options: Options) -> Missing:
    return options.missing or ("pairwise" if options.distance == "gower" else "skip")
