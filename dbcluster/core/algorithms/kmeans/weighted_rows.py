"""The rows that a k-means step runs on: all of them, or a weighted sample."""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.kmeans.nearest_centre import (
    chunk_rows,
    column_medians,
    float32_centres,
    label_chunk,
)
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.weights import NO_WEIGHTS, or_ones, take_weights
from dbcluster.core.geometry.space import Space, squared_distance
from dbcluster.runtime.jit import fast_kernel, kernel
from dbcluster.runtime.rowwise import CHUNK_ROWS, gathered, map_rows, sum_rows, zeros_beside

# Unit vectors this close differ only by the rounding of their lengths.
_SAME_DIRECTION = 1e-29
# Whole weights add up to at most 2 to this power. Floats count exactly to 2^53.
_WEIGHT_BITS = 48


class WeightedRows(NamedTuple):
    points: Floats
    spherical: bool
    weights: Floats = NO_WEIGHTS  # whole numbers, so counts stay exact; none means 1 each

    def every_weight(self) -> Floats:
        return or_ones(self.weights, len(self.points))

    def total_weight(self) -> float:
        if not len(self.weights):
            return len(self.points)
        return float(sum_rows(lambda chunk: chunk.sum(keepdims=True), self.weights)[0])

    def gathered(self) -> "WeightedRows":
        return WeightedRows(gathered(self.points), self.spherical, gathered(self.weights))

    def take(self, chosen: Ints) -> "WeightedRows":
        return WeightedRows(self.points[chosen], self.spherical, take_weights(self.weights, chosen))

    def as_centres(self, means: Floats, before: Floats) -> Floats:
        """On a sphere, the means' directions. Rows that cancel out leave their centre as before."""
        if not self.spherical:
            return means
        lengths = np.sqrt(np.einsum("ij,ij->i", means, means))[:, None]
        return np.divide(means, lengths, out=before.copy(), where=lengths > 1e-12)

    def distinct(self, order: Ints | range, wanted: int) -> Ints:
        """The first `wanted` distinct rows in `order`, or as many as there are."""
        tolerance = _SAME_DIRECTION if self.spherical else 0.0
        found, positions = np.empty(0, np.int64), np.empty(wanted, np.int64)
        # Rows are fetched in growing batches, as the first few are nearly always enough.
        start, size = 0, 2 * wanted
        while len(found) < wanted and start < len(order):
            rows = np.concatenate([found, order[start : start + size]])
            found = rows[positions[: _find_distinct(self.points[rows], tolerance, positions)]]
            start, size = start + size, min(4 * size, CHUNK_ROWS)
        return found

    def farthest(self, centres: Floats, labels: Labels, wanted: int) -> Ints:
        """The `wanted` distinct rows that are farthest from their centres."""
        spherical = self.spherical

        def search(rows: range, points: Floats, own: Labels) -> tuple[Ints, Floats]:
            errors = _squared_errors(points, centres, own)
            far = WeightedRows(points, spherical).distinct(
                np.argsort(-errors, kind="stable"), wanted
            )
            return rows.start + far, errors[far]

        found = map_rows(search, range(len(labels)), self.points, labels)
        far, errors = map(np.concatenate, zip(*found, strict=True))
        return self.distinct(far[np.argsort(-errors, kind="stable")], wanted)


def in_whole_weights(space: Space) -> tuple[WeightedRows, float]:
    """The space's rows, and the weight that 1 stands for in them, which is a tiny power of two."""
    if not space.is_weighted:
        return WeightedRows(space.points, space.is_spherical), 1.0
    unit = 2.0 ** (math.frexp(space.total_weight)[1] - _WEIGHT_BITS)

    def fill(weights: Floats, out: Floats) -> None:
        out[:] = np.maximum(1, np.rint(weights / unit))

    whole = zeros_beside(space.points)
    map_rows(fill, space.weights, writes=[whole])
    return WeightedRows(space.points, space.is_spherical, whole), unit


def weighted_sample(
    rows: WeightedRows, size: int, rough_centres: Floats, required: Ints, rng: np.random.Generator
) -> WeightedRows:
    """An importance sample of `size` to twice `size` rows, with the `required` ones among them.

    A row's chance grows with its weight, and with its squared distance from the rough centres, so
    a handful of far rows is not lost. Its new weight is that of the rows that it stands for.
    """
    errors, total = _least_errors(rows, rough_centres)
    n_rows, seed = len(errors), int(rng.integers(2**63))
    total_weight = rows.total_weight()
    usual = max(total / total_weight, np.finfo(float).tiny)

    def draw(numbers: range, chunk: Floats, own: Floats) -> tuple[Ints, Floats]:
        importance = np.maximum(1, chunk / usual) * (own if len(own) else 1)
        one_in = np.maximum(1, np.floor(total_weight / size / importance))
        drawn = np.random.default_rng([seed, numbers.start]).random(len(chunk)) * one_in < 1
        return numbers.start + np.flatnonzero(drawn), one_in[drawn]

    found = map_rows(draw, range(n_rows), errors, rows.weights)
    drawn, one_in = map(np.concatenate, zip(*found, strict=True))
    missed = required[~np.isin(required, drawn, kind="sort")]
    sample = rows.take(np.concatenate([drawn, missed]))
    return sample._replace(weights=np.append(one_in, np.ones(len(missed))) * sample.every_weight())


def _least_errors(rows: WeightedRows, centres: Floats) -> tuple[Floats, float]:
    """Each row's squared distance to its nearest centre, and their weighted sum."""
    errors = zeros_beside(rows.points)
    centres32 = float32_centres(centres, column_medians(centres))

    def measure(chunk: Floats, weights: Floats, out: Floats) -> Floats:
        out[:] = _squared_errors(chunk, centres, label_chunk(chunk, centres, centres32))
        return (out * weights if len(weights) else out).sum(keepdims=True)

    size = chunk_rows(*centres.shape)
    [total] = sum_rows(measure, rows.points, rows.weights, writes=[errors], size=size)
    return errors, total


@kernel
def _find_distinct(points: Floats, tolerance: float, found: Ints) -> int:
    n_found = 0
    for row in range(len(points)):
        if n_found == len(found):
            break
        for earlier in range(n_found):
            other, squared = found[earlier], 0.0
            for f in range(points.shape[1]):
                squared += (points[row, f] - points[other, f]) ** 2
                if squared > tolerance:
                    break
            if squared <= tolerance:
                break
        else:
            found[n_found] = row
            n_found += 1
    return n_found


@fast_kernel
def _squared_errors(points: Floats, centres: Floats, labels: Labels) -> Floats:
    out = np.empty(len(points))
    for i in range(len(points)):
        out[i] = squared_distance(points, i, centres, np.uint32(labels[i]))
    return out
