"""How the rows fall on a trained map."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.least_two import least_two
from dbcluster.core.algorithms.som.lattice import Lattice
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.findings import Measure
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.space import Space, distance, from_squared, squared_distances
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_ranges

_TASK_ROWS = 4_096


@dataclass(frozen=True)
class Survey:
    row_units: Labels
    hits: Ints
    u_heights: Floats
    measures: tuple[Measure, ...]


def survey(space: Space, weights: Floats, lattice: Lattice, progress: Progress) -> Survey:
    columns = weights.T.copy()
    row_units = np.empty(space.n_rows, dtype=np.int32)

    def work(start: int, stop: int) -> tuple[float, int]:
        best, second = np.empty((2, stop - start), dtype=np.int64)
        total = _place_rows(space.metric, space.points[start:stop], columns, best, second)
        row_units[start:stop] = best
        progress(stop / space.n_rows)
        return total, int((~lattice.touch(best, second)).sum())

    error, folds = np.sum(map_ranges(work, space.n_rows, _TASK_ROWS), axis=0) / space.n_rows
    topographic = (
        Measure("topographic_error", float(folds))
        if len(weights) > 1
        else Measure("topographic_error", None, note="A map of one unit has no second-nearest.")
    )
    return Survey(
        row_units,
        np.bincount(row_units, minlength=len(weights)),
        _u_heights(space._replace(points=weights), lattice),
        (Measure("quantization_error", float(error)), topographic),
    )


@kernel
def _place_rows(metric: int, points: Floats, columns: Floats, best: Ints, second: Ints) -> float:
    """Finds each row's two nearest units, and sums the distances to the first."""
    line = np.empty(columns.shape[1])
    total = 0.0
    for row in range(len(points)):
        squared_distances(points[row], columns, 0, line)
        best[row], second[row], least, _ = least_two(line)
        total += from_squared(metric, least)
    return total


def _u_heights(units: Space, lattice: Lattice) -> Floats:
    """Each unit's mean distance to those that it touches."""
    pairs = lattice.touching_pairs()
    totals = np.zeros(units.n_rows)
    _add_gaps(units, pairs, totals)
    return totals / np.maximum(np.bincount(pairs.ravel(), minlength=units.n_rows), 1)


@kernel
def _add_gaps(units: Space, pairs: Ints, totals: Floats) -> None:
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        gap = distance(units.metric, units.table, units.points[a], units.points[b])
        totals[a] += gap
        totals[b] += gap
