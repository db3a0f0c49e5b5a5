"""Each row's nearest centre: screened in float32, with near ties settled in float64."""

import math
from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.kmeans.screen import BLOCK, Screen, middle, screen_block, screen_for
from dbcluster.core.algorithms.labellers import Labeller
from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels, Singles
from dbcluster.core.geometry.space import Space, squared_distance
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import CHUNK_ROWS, per_row


@dataclass(frozen=True)
class NearestCentre(Labeller, rule="nearest_centre"):
    """Searches as the fit does, so that the fit's own rows get the same labels again."""

    def label(self, space: Space) -> Labels:
        if len(self.labels) == 0:  # forget() can remove every anchor
            return np.full(space.n_rows, NOISE, np.int32)
        nearest = nearest_centres(space.points, self.anchors)
        return per_row(self.labels.take, nearest, dtype=np.int32)


def nearest_centres(points: Floats, centres: Floats) -> Labels:
    """The nearest centre of each row, and the later on a tie."""
    centres = np.ascontiguousarray(centres, dtype=np.float64)
    screen = screen_for(centres, middle(centres))
    return per_row(
        lambda chunk: label_chunk(np.ascontiguousarray(chunk, np.float64), centres, screen),
        points,
        dtype=np.int32,
        size=chunk_rows(*centres.shape),
    )


def chunk_rows(k: int, n_columns: int) -> int:
    """Rows that are worth a thread's while, and that dwarf the chunk's k sums."""
    return min(CHUNK_ROWS, max(32 * k, 2**25 // (k * (n_columns + 8))))


@kernel
def label_chunk(points: Floats, centres: Floats, screen: Screen) -> Labels:
    rows, out = np.empty(BLOCK, np.int64), np.empty(len(points), np.int32)
    for start in range(0, len(points), BLOCK):
        size = min(BLOCK, len(points) - start)
        for i in range(size):
            rows[i] = start + i
        labels, _ = nearest_in_block(points, rows[:size], centres, screen)
        for i in range(size):
            out[start + i] = labels[i]
    return out


@kernel
def nearest_in_block(
    points: Floats, rows: Ints, centres: Floats, screen: Screen
) -> tuple[Labels, Floats]:
    """The rows' nearest centres, and margins by which every other centre is at least farther."""
    scores, floors, labels, _, second, ceilings = screen_block(points, rows, screen)
    margins = np.empty(len(rows))
    for i in range(len(rows)):
        other, own = np.float32(second[i] + floors[i]), np.float32(ceilings[i])
        margins[i] = (np.sqrt(other) - np.sqrt(own)) * screen.unit
    for i in range(len(rows)):
        if not margins[i] > 0:
            labels[i], margins[i] = _settle(
                points, rows[i], centres, labels[i], scores[:, i], floors[i], screen.unit
            )
    return labels, margins


@kernel
def _settle(
    points: Floats,
    row: int,
    centres: Floats,
    guess: int,
    scores: Singles,
    floor: float,
    unit: float,
) -> tuple[int, float]:
    """The label and margin of a near tie, measuring each centre that the screen leaves open.

    Not a `fast_kernel`, so that a tie falls the same way on every machine.
    """
    label, own, other = guess, squared_distance(points, row, centres, guess), np.inf
    for j in range(len(centres)):
        if j == guess:
            continue
        squared = (scores[j] + floor) * unit * unit
        if not squared > own:
            squared = squared_distance(points, row, centres, j)
        if squared < own or (squared == own and j > label):
            label, own, other = j, squared, min(own, other)
        else:
            other = min(other, squared)
    return label, math.sqrt(other) * (1 - 1e-12) - math.sqrt(own)
