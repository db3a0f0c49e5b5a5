"""Each row's best-matching unit on a trained map, and the map's errors and U-matrix."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.som.lattice import Lattice
from dbcluster.core.algorithms.two_nearest import two_nearest
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.findings import Measure
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.space import Space, distance, from_squared, squared_distances
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_ranges

_TASK_ROWS = 4_096


@dataclass(frozen=True)
class Matches:
    row_units: Labels
    hits: Ints
    u_heights: Floats
    measures: tuple[Measure, ...]


def match_rows(space: Space, weights: Floats, lattice: Lattice, progress: Progress) -> Matches:
    columns = weights.T.copy()
    row_units = np.empty(space.n_rows, dtype=np.int32)

    def work(start: int, stop: int) -> tuple[float, int]:
        best, second = np.empty((2, stop - start), dtype=np.int64)
        total = _best_matching_units(space.metric, space.points[start:stop], columns, best, second)
        row_units[start:stop] = best
        progress(stop / space.n_rows)
        return total, int((~lattice.touch(best, second)).sum())

    error, topographic_error = (
        np.sum(map_ranges(work, space.n_rows, _TASK_ROWS), axis=0) / space.n_rows
    )
    topographic = (
        Measure("topographic_error", float(topographic_error))
        if len(weights) > 1
        else Measure("topographic_error", None, note="A map of one unit has no second-nearest.")
    )
    return Matches(
        row_units,
        np.bincount(row_units, minlength=len(weights)),
        _u_heights(space._replace(points=weights), lattice),
        (Measure("quantization_error", float(error)), topographic),
    )


@kernel
def _best_matching_units(
    metric: int, points: Floats, columns: Floats, best: Ints, second: Ints
) -> float:
    """Finds each row's two nearest units, and sums the distances to the first."""
    squared = np.empty(columns.shape[1])
    total = 0.0
    for row in range(len(points)):
        squared_distances(points[row], columns, 0, squared)
        best[row], second[row], least, _ = two_nearest(squared)
        total += from_squared(metric, least)
    return total


def _u_heights(units: Space, lattice: Lattice) -> Floats:
    """Each unit's mean distance to those that it touches."""
    pairs = lattice.touching_pairs()
    totals = np.zeros(units.n_rows)
    _add_distances(units, pairs, totals)
    return totals / np.maximum(np.bincount(pairs.ravel(), minlength=units.n_rows), 1)


@kernel
def _add_distances(units: Space, pairs: Ints, totals: Floats) -> None:
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        apart = distance(units.metric, units.table, units.points[a], units.points[b])
        totals[a] += apart
        totals[b] += apart
