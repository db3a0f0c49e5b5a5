"""How a finished fit labels new rows. Each fit returns its own way, and a model stores it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from dbcluster.core.data.arrays import NOISE, Bools, Floats, Ints, Labels
from dbcluster.core.geometry.neighbours.nearest import index_for, kth_nearest
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.rowwise import per_row

NO_ROW = -1  # in `rows`, for an anchor that is none of them


@dataclass(frozen=True)
class Labeller(ABC):
    """A rule over "anchors": points that each stand for a cluster, such as its centre.

    A subclass names its rule, as in `class Mine(Labeller, rule="mine")`. Any fields that it adds
    are stored as JSON.
    """

    anchors: Floats  # (anchors, dimensions), and after those whatever else a rule keeps for each
    labels: Labels  # of each anchor
    rows: Ints | None = None  # where the anchors are the source's rows, which forget() removes

    rule: ClassVar[str]
    _by_rule: ClassVar[dict[str, type["Labeller"]]] = {}

    def __init_subclass__(cls, rule: str) -> None:
        cls.rule = rule
        Labeller._by_rule[rule] = cls

    @abstractmethod
    def label(self, space: Space) -> Labels: ...

    def label_with_probabilities(self, space: Space) -> tuple[Labels, Floats | None]:
        """The labels and, where the rule can tell, how sure each is."""
        return self.label(space), None

    @property
    def n_dimensions(self) -> int:
        return self.anchors.shape[1]

    def on_dimensions(self, kept: Bools | slice) -> "Labeller":
        """The same rule for points that have only these dimensions."""
        return replace(self, anchors=self.anchors[:, kept].copy())

    def settings(self) -> dict[str, Any]:
        """All that `restore` needs besides the anchors and their labels."""
        own = fields(self)[len(fields(Labeller)) :]
        return {"rule": self.rule} | {field.name: getattr(self, field.name) for field in own}

    @staticmethod
    def restore(anchors: Floats, labels: Labels, rule: str, **settings: Any) -> "Labeller":
        return Labeller._by_rule[rule](anchors, labels, **settings)


@dataclass(frozen=True)
class NearestRow(Labeller, rule="nearest_row"):
    """The label of the nearest anchor by the space's own distance, and the later on a tie."""

    radius: float | None = None  # a row farther than this from every anchor is noise

    @classmethod
    def of_every_row(cls, space: Space, labels: Labels) -> "NearestRow":
        return cls(space.points, labels, np.arange(space.n_rows))

    def label(self, space: Space) -> Labels:
        labels, radius = self.labels, np.inf if self.radius is None else self.radius
        if len(labels) == 0:
            return np.full(space.n_rows, NOISE, np.int32)
        index = index_for(space.with_points(self.anchors), space.n_rows)

        def label(points: Floats) -> Labels:
            nearest, distances = kth_nearest(index, points, 1)
            return np.where(distances > radius, NOISE, labels[nearest])

        return per_row(label, space.points, dtype=np.int32, size=min(2048, space.n_rows // 4))
