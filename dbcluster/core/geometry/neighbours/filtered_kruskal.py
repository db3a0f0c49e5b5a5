"""A spanning tree over many columns, which sieves all pairs by matrix products.

A pair can improve a tree only if it is closer than the longest edge on the path between its rows.
Rows offer their pairs in shuffled batches that grow, so few pairs pass and need measuring.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints, Singles
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.neighbours.float32_bounds import exact_gap, make_screen, screen_centre
from dbcluster.core.geometry.neighbours.union_find import find, unite
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.threads import map_ranges, thread_count

_ROWS_PER_TASK = 96
_BATCHES = 16  # at their full size


class _Lineup(NamedTuple):
    """Rows in an order where the longest edge between two is the highest wall between them."""

    rows: Ints
    walls: Floats  # after each row
    coarse: Singles
    lows: Floats


def sieve(points: Floats, progress: Progress) -> tuple[Ints, Ints, Floats]:
    """Each edge's two rows and its squared length."""
    n_rows = len(points)
    screen = make_screen(points, screen_centre(points))
    turns = np.random.default_rng(0).permutation(n_rows)
    edges = np.empty((0, 3))
    rows, walls = np.arange(n_rows), np.full(n_rows, np.inf)
    start = 0
    while start < n_rows:
        stop = min(start + 1 + min(start, n_rows // _BATCHES), n_rows)
        places = np.flatnonzero(turns[rows] >= start)  # the other rows have offered every pair
        rows = rows[places]
        lineup = _Lineup(
            rows, np.maximum.reduceat(walls, places), screen.coarse[rows], screen.lows[rows]
        )
        share = part(progress, 1 - (1 - start / n_rows) ** 2, 1 - (1 - stop / n_rows) ** 2)
        passed = _sieve_batch(points, lineup, np.flatnonzero(turns[rows] < stop), share)
        del lineup  # before the next is made
        edges = np.concatenate([edges, *passed])
        edges = edges[np.argsort(edges[:, 2], kind="stable")]
        is_needed, rows, walls = _line_up(edges, n_rows)
        edges, start = edges[is_needed], stop
    return edges[:, 0].astype(np.int64), edges[:, 1].astype(np.int64), edges[:, 2].copy()


def sieve_bytes(points: Floats) -> int:
    """Two float32 copies, each thread's products, and the pairs that pass."""
    return points.nbytes + len(points) * (4 * _ROWS_PER_TASK * thread_count() + 500)


def _sieve_batch(points: Floats, lineup: _Lineup, batch: Ints, progress: Progress) -> list[Floats]:
    def work(start: int, stop: int) -> Floats:
        progress(start / len(batch))
        places = batch[start:stop]
        return _passing(points, lineup, places, lineup.coarse[places] @ lineup.coarse.T)

    return map_ranges(work, len(batch), _ROWS_PER_TASK)


@kernel
def _passing(points: Floats, lineup: _Lineup, places: Ints, dots: Singles) -> Floats:
    """The edges from `places` that are shorter than a wall that they cross."""
    rows, walls, lows = lineup.rows, lineup.walls, lineup.lows
    found, out = [0.0][:0], np.empty(1)
    for i in range(len(places)):
        place = places[i]
        for way in (-1, 1):
            other, wall = place + way, 0.0
            while 0 <= other < len(rows):
                wall = max(wall, walls[other - (way > 0)])
                if max(lows[place] + lows[other] - 2.0 * dots[i, other], 0.0) < wall:
                    gap = exact_gap(points[rows[place]], points[rows[other]], out)
                    if gap < wall:
                        found.append(rows[place])
                        found.append(rows[other])
                        found.append(gap)
                other += way
    return np.array(found).reshape((-1, 3))


@kernel
def _line_up(edges: Floats, n_rows: int) -> tuple[Bools, Ints, Floats]:
    """Kruskal's choice among sorted edges that connect all rows, and the rows and walls it gives.

    Each piece is a chain that starts at its root. An edge joins two chains end to start.
    """
    parents, ends, nexts = np.arange(n_rows), np.arange(n_rows), np.arange(n_rows)
    is_needed, wall_after = np.empty(len(edges), np.bool_), np.empty(n_rows)
    for edge in range(len(edges)):
        a, b = find(parents, int(edges[edge, 0])), find(parents, int(edges[edge, 1]))
        is_needed[edge] = unite(parents, a, b)
        if is_needed[edge]:
            a, b = min(a, b), max(a, b)
            nexts[ends[a]], wall_after[ends[a]] = b, edges[edge, 2]
            ends[a] = ends[b]
    wall_after[ends[0]] = np.inf
    rows, walls, row = np.empty(n_rows, np.int64), np.empty(n_rows), 0
    for place in range(n_rows):
        rows[place], walls[place], row = row, wall_after[row], nexts[row]
    return is_needed, rows, walls
