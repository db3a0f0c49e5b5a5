"""The fitted preparation, as plain data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import Kind
from dbcluster.options import Distance, Options

# `pairwise` keeps the row, and leaves the feature out of its distances.
Missing = Literal["skip", "impute", "error", "pairwise"]


@dataclass(frozen=True)
class Feature:
    """A value is filled, logged, centred, divided by its spread, then weighted.

    The arrays hold one entry, or one per element of a vector.
    """

    name: str
    kind: Kind
    categories: list[str]
    log: bool
    weight: float
    fill: Floats  # NaN unless imputing
    center: Floats
    spread: Floats


@dataclass(frozen=True)
class Recipe:
    features: list[Feature]
    distance: Distance
    missing: Missing

    def is_one_hot(self, feature: Feature) -> bool:
        return feature.kind == "category" and self.distance != "gower"

    def dimensions(self, feature: Feature) -> list[str]:
        """A name for each number that the feature becomes."""
        if self.is_one_hot(feature):
            return [f"{feature.name}={category}" for category in feature.categories]
        if feature.kind == "vector":
            return [f"{feature.name}[{i + 1}]" for i in range(len(feature.center))]
        return [feature.name]

    def widths(self) -> list[int]:
        return [
            len(feature.categories if self.is_one_hot(feature) else feature.center)
            for feature in self.features
        ]


def missing_policy(options: Options) -> Missing:
    return options.missing or ("pairwise" if options.distance == "gower" else "skip")


def filled_and_logged(values: Floats, fill: Floats | float, log: bool) -> Floats:
    """The first two steps. What is still missing comes out as NaN."""
    finite, values = np.isfinite(values), np.asarray(values, np.float64)
    if not finite.all():
        values = np.where(finite, values, fill)
    return np.sign(values) * np.log1p(np.abs(values)) if log else values
