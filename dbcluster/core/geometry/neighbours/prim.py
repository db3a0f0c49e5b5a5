"""Prim's minimum spanning tree (1957), which measures every pair once.

The tree grows from one row. Each row outside it remembers its nearest neighbour inside, and the
nearest of them all joins next.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.neighbours.reduced_distance import point_rdists, rdist_table
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import kernel

_STEPS_PER_REPORT = 512
_BLOCK = 512


class _Rows(NamedTuple):
    """The rows outside the tree come first, then those inside from the latest to join."""

    rows: Ints
    columns: Floats  # points.T
    cores: Floats
    neighbours: Ints  # the nearest row inside the tree
    rdists: Floats  # to the neighbour


def prim(space: Space, cores: Floats, progress: Progress) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its rdist, which is no less than either row's entry in `cores`."""
    n_rows = space.n_rows
    neighbours, rdists = np.zeros(n_rows, np.int64), np.full(n_rows, np.inf)
    state = _Rows(np.arange(n_rows), space.points.T.copy(), cores.copy(), neighbours, rdists)
    for n_outside in range(n_rows - 1, 0, -_STEPS_PER_REPORT):
        _grow(space.metric, rdist_table(space), space.points, state, n_outside)
        progress(1 - (n_outside / n_rows) ** 2)
    return state.rows[:-1], neighbours[:-1], rdists[:-1]


@kernel
def _grow(metric: int, table: Floats | None, points: Floats, state: _Rows, n_outside: int) -> None:
    """Take the next rows into the tree."""
    rows, columns, cores, neighbours, rdists = state
    out = np.empty(_BLOCK)
    for latest in range(n_outside, max(0, n_outside - _STEPS_PER_REPORT), -1):
        row, nearest = rows[latest], 0
        for start in range(0, latest, _BLOCK):
            stop = min(start + _BLOCK, latest)
            point_rdists(metric, table, points[row], columns, start, out[: stop - start])
            _raise_to_cores(out, cores[start:stop], cores[latest])
            if _lower(rdists[start:stop], neighbours[start:stop], out, row, rdists[nearest]):
                for position in range(start, stop):
                    if rdists[position] < rdists[nearest]:
                        nearest = position
        last = latest - 1
        rows[nearest], rows[last] = rows[last], rows[nearest]
        neighbours[nearest], neighbours[last] = neighbours[last], neighbours[nearest]
        rdists[nearest], rdists[last] = rdists[last], rdists[nearest]
        cores[nearest], cores[last] = cores[last], cores[nearest]
        for f in range(len(columns)):
            columns[f, nearest] = columns[f, last]


@kernel
def _raise_to_cores(rdists: Floats, cores: Floats, own_core: float) -> None:
    for j in range(len(cores)):
        rdists[j] = max(rdists[j], cores[j], own_core)


@kernel
def _lower(rdists: Floats, neighbours: Ints, offered: Floats, row: int, least: float) -> int:
    """Make `row` the neighbour where it is nearer. Counts the rdists under `least`."""
    n_under = 0
    for j in range(len(rdists)):
        if offered[j] <= rdists[j]:
            rdists[j], neighbours[j] = offered[j], row
        n_under += rdists[j] < least
    return n_under
