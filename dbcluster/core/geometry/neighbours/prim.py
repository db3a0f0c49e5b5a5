"""Prim's spanning tree, which measures every pair once."""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.reduced_distance import gap_table, point_gaps
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import kernel

_STEPS_PER_REPORT = 512
_BLOCK = 512


def prim(space: Space, progress: Progress) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its gap."""
    n_rows = space.n_rows
    columns = space.points.T.copy()
    rows, partners, gaps = np.arange(n_rows), np.zeros(n_rows, np.int64), np.full(n_rows, np.inf)
    for n_outside in range(n_rows - 1, 0, -_STEPS_PER_REPORT):
        _grow(
            space.metric, gap_table(space), space.points, columns, rows, partners, gaps, n_outside
        )
        progress(1 - (n_outside / n_rows) ** 2)
    return rows[:-1], partners[:-1], gaps[:-1]


@kernel
def _grow(
    metric: int,
    table: Floats | None,
    points: Floats,
    columns: Floats,
    rows: Ints,
    partners: Ints,
    gaps: Floats,
    n_outside: int,
) -> None:
    """Take in the next rows. Those outside the tree come first, then the latest to join."""
    out = np.empty(_BLOCK)
    for latest in range(n_outside, max(0, n_outside - _STEPS_PER_REPORT), -1):
        row, nearest = rows[latest], 0
        for start in range(0, latest, _BLOCK):
            stop = min(start + _BLOCK, latest)
            point_gaps(metric, table, points[row], columns, start, out[: stop - start])
            if _lower(gaps[start:stop], partners[start:stop], out, row, gaps[nearest]):
                for place in range(start, stop):
                    if gaps[place] < gaps[nearest]:
                        nearest = place
        last = latest - 1
        rows[nearest], rows[last] = rows[last], rows[nearest]
        partners[nearest], partners[last] = partners[last], partners[nearest]
        gaps[nearest], gaps[last] = gaps[last], gaps[nearest]
        for f in range(len(columns)):
            columns[f, nearest] = columns[f, last]


@kernel
def _lower(gaps: Floats, partners: Ints, offered: Floats, row: int, least: float) -> int:
    """Keep the shorter of each gap and the one that `row` offers. Counts those under `least`."""
    n_under = 0
    for j in range(len(gaps)):
        if offered[j] <= gaps[j]:
            gaps[j], partners[j] = offered[j], row
        n_under += gaps[j] < least
    return n_under
