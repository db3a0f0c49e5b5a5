"""One blocked pass over pairs of rows, which computes each distance once where memory allows."""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.evaluation.tiles import Tiles
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.threads import map_items

_TILE = 320  # rows a side, so that a tile stays in the second-level cache
_MOST_SUMS = 2**23


class Cells(NamedTuple):
    """Runs of adjacent rows, each within one cluster and of one sampling weight."""

    starts: Ints  # and the number of rows at the end
    of_row: Ints
    clusters: Ints


class Extremes(NamedTuple):
    """Figures to be reduced by cluster: one row's entry may stand for others of its cell."""

    nearest_other: Floats
    farthest_own: Floats

    @classmethod
    def empty(cls, n_rows: int) -> "Extremes":
        return cls(np.full(n_rows, np.inf), np.zeros(n_rows))


def panels(space: Space, cells: Cells, n_scored: int, at_least: int) -> list[range]:
    """Runs of the first `n_scored` rows, each short enough for its sums to fit in memory."""
    n_tiles = _MOST_SUMS // (_n_powers(space) * len(cells.clusters) * _TILE)
    return _split(range(n_scored), max(2, min(n_tiles, -(-n_scored // at_least // _TILE))) * _TILE)


def summed_distances(
    space: Space, cells: Cells, panel: range, progress: Progress
) -> tuple[Floats, Extremes]:
    """`sums[0, cell, row - panel.start]`, and the extremes of the panel's rows.

    Where the space has no coordinates, `sums[1]` holds the squared distances likewise.
    """
    sums = np.zeros((_n_powers(space), len(cells.clusters), len(panel)))
    extremes = Extremes.empty(panel.stop)
    _add_panel(Tiles(space), cells, panel, sums, extremes, progress)
    return sums, Extremes(*(each[panel.start :] for each in extremes))


def _n_powers(space: Space) -> int:
    return 1 if space.has_coordinates else 2


def _add_panel(
    tiles: Tiles, cells: Cells, panel: range, sums: Floats, extremes: Extremes, progress: Progress
) -> None:
    unused = Extremes.empty(panel.stop)

    def add(pair: tuple[range, range]) -> None:
        rows, columns = pair
        both_ways = columns.start in panel and columns != rows
        tile = tiles.between(rows, columns)
        place = rows.start, columns.start, both_ways, panel.start
        _add_tile(tile, *place, sums[0], *cells, *extremes)
        if len(sums) > 1:
            _add_tile(tile**2, *place, sums[1], *cells, *unused)

    # No block is written twice in a round, so the order of every sum is fixed.
    blocks = _split(panel, _TILE)
    outside = _split(range(panel.start), _TILE)
    outside += _split(range(panel.stop, len(cells.of_row)), _TILE)
    n_rounds = len(blocks) + len(outside)
    for turn in range(len(blocks)):
        partners = ((i, (turn - i) % len(blocks)) for i in range(len(blocks)))
        map_items(add, [(blocks[i], blocks[j]) for i, j in partners if i <= j])
        progress((turn + 1) / n_rounds)
    for turn, columns in enumerate(outside, len(blocks)):
        map_items(add, [(rows, columns) for rows in blocks])
        progress((turn + 1) / n_rounds)


def _split(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@fast_kernel
def _add_tile(
    tile: Floats, top: int, left: int, both_ways: bool, first: int, sums: Floats,
    starts: Ints, cell_of_row: Ints, clusters: Ints, nearest_other: Floats, farthest_own: Floats,
) -> None:  # fmt: skip
    width = tile.shape[1]
    # Distances order as their bits do, and only integer minima and maxima vectorise.
    bits = tile.view(np.int64)
    nearest, farthest = nearest_other.view(np.int64), farthest_own.view(np.int64)
    for cell in range(cell_of_row[left], cell_of_row[left + width - 1] + 1):
        start, stop = max(starts[cell] - left, 0), min(starts[cell + 1] - left, width)
        for i in range(len(tile)):
            row = top + i
            home = cell_of_row[row]
            total, least, most = 0.0, bits[i, start], 0
            for j in range(np.uint64(start), np.uint64(stop)):  # unsigned: no wraparound test
                total += tile[i, j]
                least, most = min(least, bits[i, j]), max(most, bits[i, j])
            sums[cell, row - first] += total
            if clusters[cell] == clusters[home]:
                farthest[row] = max(farthest[row], most)
            else:
                nearest[row] = min(nearest[row], least)
                if both_ways:
                    nearest[left + start] = min(nearest[left + start], least)
    for i in range(len(tile) if both_ways else 0):
        mirrored = sums[cell_of_row[top + i], left - first : left - first + width]
        for j in range(width):
            mirrored[j] += tile[i, j]
