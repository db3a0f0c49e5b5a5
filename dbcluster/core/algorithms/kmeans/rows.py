"""The rows that a fit runs on: all of them, or a weighted sample."""

from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.nearest import chunk_rows, label_chunk
from dbcluster.core.algorithms.kmeans.screen import middle, screen_for
from dbcluster.core.arrays import Floats, Ints, Labels
from dbcluster.jit import fast_kernel, kernel
from dbcluster.threads import map_ranges

# Unit vectors this close differ only by the rounding of their lengths.
_SAME_DIRECTION = 1e-29
_SCAN = 2**15  # rows in a chunk, where a pass does little with each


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

    def first_distinct(self, wanted: int) -> Ints:
        """As `distinct` in the rows' own order, reading no further than it must."""
        found = np.empty(0, np.int64)
        for start in range(0, len(self.points), _SCAN):
            chunk = np.arange(start, min(start + _SCAN, len(self.points)))
            found = self.distinct(np.concatenate([found, chunk]), wanted)
            if len(found) == wanted:
                break
        return found

    def farthest(self, centres: Floats, labels: Labels, wanted: int) -> Ints:
        """The `wanted` distinct rows that are farthest from their centres."""

        def search(start: int, stop: int) -> tuple[Ints, Floats]:
            errors = _errors(self.points[start:stop], centres, labels[start:stop])
            far = self.distinct(start + np.argsort(-errors, kind="stable"), wanted)
            return far, errors[far - start]

        found = map_ranges(search, len(self.points), _SCAN)
        far, errors = map(np.concatenate, zip(*found, strict=True))
        return self.distinct(far[np.argsort(-errors, kind="stable")], wanted)


def weighted_sample(
    rows: Rows, size: int, rough_centres: Floats, required: Ints, rng: np.random.Generator
) -> Rows:
    """Some `size` to 2 `size` rows, weighted to stand for all.

    A row's chance grows with its squared distance from the rough centres, so a handful of far
    rows is not lost.
    """
    errors = _least_errors(rows.points, rough_centres)
    usual = max(float(errors.mean()), np.finfo(float).tiny)
    seed = int(rng.integers(2**63))

    def draw(start: int, stop: int) -> tuple[Ints, Floats]:
        boosts = np.maximum(1, errors[start:stop] / usual)
        weights = np.maximum(1, np.floor(len(errors) / size / boosts))
        drawn = np.random.default_rng([seed, start]).random(stop - start) * weights < 1
        return start + np.flatnonzero(drawn), weights[drawn]

    drawn, weights = map(np.concatenate, zip(*map_ranges(draw, len(errors), _SCAN), strict=True))
    missed = required[~np.isin(required, drawn, kind="sort")]
    sample = rows.take(np.concatenate([drawn, missed]))
    return sample._replace(weights=np.concatenate([weights, np.ones(len(missed))]))


def _least_errors(points: Floats, centres: Floats) -> Floats:
    """Each row's squared distance to its nearest centre."""
    out = np.empty(len(points))
    screen = screen_for(centres, middle(centres))

    def measure(start: int, stop: int) -> None:
        chunk = points[start:stop]
        out[start:stop] = _errors(chunk, centres, label_chunk(chunk, centres, screen))

    map_ranges(measure, len(points), chunk_rows(*centres.shape))
    return out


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
def _errors(points: Floats, centres: Floats, labels: Labels) -> Floats:
    out = np.empty(len(points))
    for i in range(len(points)):
        j, squared = np.uint32(labels[i]), 0.0
        for f in range(points.shape[1]):
            squared += (points[i, f] - centres[j, f]) ** 2
        out[i] = squared
    return out
