"""What every algorithm takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dbcluster.core.algorithms.labellers import Labeller
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.counting import cluster_sizes
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options


@dataclass(frozen=True)
class Problem:
    space: Space
    options: Options = field(default_factory=Options)
    start_rows: Ints | None = None  # the rows whose keys were given as `init`
    sampled_share: float = 1.0  # of the table's rows, that the space holds
    held_out: Space | None = None  # far rows, which shape no cluster but will join one


@dataclass(frozen=True)
class Iteration:
    """One pass, measured with the centres that it assigned by."""

    wcv: float
    bcv: float
    moved: int


def ratio_stalled(history: list[Iteration]) -> bool:
    """Whether BCV/WCV failed to rise; multiplied out, as WCV may be 0."""
    if len(history) < 2:
        return False
    before, now = history[-2:]
    return now.bcv * before.wcv <= before.bcv * now.wcv


@dataclass(frozen=True)
class Tree:
    """Merges from the bottom up. Rows are nodes 0 to n - 1, and step i makes node n + i."""

    left: Ints
    right: Ints
    heights: Floats
    sizes: Ints


@dataclass(frozen=True)
class Map:
    """A self-organising map, with one entry per unit in all but `row_units`."""

    positions: Ints  # x, y, z from 0
    weights: Floats
    hits: Ints
    u_heights: Floats
    unit_labels: Labels
    row_units: Labels


@dataclass(frozen=True)
class Clustering:
    """Labels from 0 with none unused, or NOISE, and whatever else the algorithm has.

    Where there are `centres`, each row has the label of its nearest, and the later on a tie, unless
    the option "size" kept it out.
    """

    labels: Labels
    labeller: Labeller | None = None  # None only for labels that no fit of ours made
    centres: Floats | None = None
    medoids: Ints | None = None  # the rows that `centres` are
    tree: Tree | None = None
    som: Map | None = None
    fitted_rows: Ints | None = None  # where the fit saw only these; they are the tree's rows
    held_out_labels: Labels | None = None  # where the fit had to place those rows itself
    probabilities: Floats | None = None  # how sure each row's label is, from 0 to 1
    found_own_k: bool = False  # it was asked for no k, and a refit should not be either
    converged: bool = True
    iterations: tuple[Iteration, ...] = ()
    measures: tuple[Measure, ...] = ()
    cautions: tuple[Caution, ...] = ()
    chosen: dict[str, Any] = field(default_factory=dict)  # options that the algorithm filled in

    @cached_property
    def sizes(self) -> Ints:
        return cluster_sizes(self.labels)

    @property
    def k(self) -> int:
        return len(self.sizes)

    @property
    def bic(self) -> float | None:
        """The BIC by which fits are compared, where they have a likelihood."""
        values = {each.name: each.value for each in self.measures}
        return values.get("effective_bic", values.get("bic"))


# Gives the clustering with k clusters. One that finds k itself is given 0.
Clusterer = Callable[[int, Progress], Clustering]
