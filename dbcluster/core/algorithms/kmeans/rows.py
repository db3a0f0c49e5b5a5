"""The rows that a fit runs on: all of them, or a weighted sample."""

from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.nearest import chunk_rows, nearest_centres
from dbcluster.core.arrays import Floats, Ints, Labels
from dbcluster.jit import fast_kernel, kernel
from dbcluster.threads import map_ranges

# Unit vectors this close differ only by the rounding of their lengths.
_SAME_DIRECTION = 1e-29


class Rows(NamedTuple):
    points: Floats
    spherical: bool
    weights: Floats = np.empty(0)  # whole numbers, so counts stay exact; none means 1 each

    def every_weight(self) -> Floats:
        return self.weights if len(self.weights) else np.ones(len(self.points))

    def take(self, chosen: Ints) -> "Rows":
        weights = self.weights[chosen] if len(self.weights) else self.weights
        return Rows(self.points.take(chosen, axis=0), self.spherical, weights)

    def distinct(self, order: Ints, wanted: int) -> Ints:
        """The first `wanted` distinct rows in `order`, or as many as there are."""
        same = _SAME_DIRECTION if self.spherical else 0.0
        found = np.empty(wanted, np.int64)
        return found[: _find_distinct(self.points, order, same, found)]

    def errors(self, centres: Floats, labels: Labels) -> Floats:
        """Each row's squared distance to its centre."""
        out = np.empty(len(labels))

        def measure(start: int, stop: int) -> None:
            _errors(self.points[start:stop], centres, labels[start:stop], out[start:stop])

        map_ranges(measure, len(out), chunk_rows(*centres.shape))
        return out


def weighted_sample(
    rows: Rows, size: int, rough_centres: Floats, required: Ints, rng: np.random.Generator
) -> Rows:
    """Some `size` to 2 `size` rows, weighted to stand for all.

    A row's chance grows with its squared distance from the rough centres, so a handful of far
    rows is not lost.
    """
    errors = rows.errors(rough_centres, nearest_centres(rows.points, rough_centres))
    usual = max(float(errors.mean()), np.finfo(float).tiny)
    weights = np.maximum(1, np.floor(len(errors) / size / np.maximum(1, errors / usual)))
    drawn = rng.random(len(errors)) * weights < 1
    weights[required[~drawn[required]]] = 1
    drawn[required] = True
    return rows._replace(weights=weights).take(np.flatnonzero(drawn))


@kernel
def _find_distinct(points: Floats, order: Ints, same: float, found: Ints) -> int:
    n_found = 0
    for row in order:
        if n_found == len(found):
            break
        for earlier in range(n_found):
            other, squared = found[earlier], 0.0
            for f in range(points.shape[1]):
                squared += (points[row, f] - points[other, f]) ** 2
                if squared > same:
                    break
            if squared <= same:
                break
        else:
            found[n_found] = row
            n_found += 1
    return n_found


@fast_kernel
def _errors(points: Floats, centres: Floats, labels: Labels, out: Floats) -> None:
    for i in range(len(points)):
        j, squared = np.uint32(labels[i]), 0.0
        for f in range(points.shape[1]):
            squared += (points[i, f] - centres[j, f]) ** 2
        out[i] = squared
