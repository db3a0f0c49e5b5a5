"""Sums each row's distances to groups of rows, which is the quadratic part of the silhouette.

The distance matrix is never held whole. It is cut into bands of rows whose sums fit in memory, and
each band into square tiles that fit in the cache. Within a band, a tile serves both its rows and
its columns, so each distance is computed once.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress
from dbcluster.core.evaluation.distance_tiles import DistanceTiles
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.threads import map_items

_TILE = 320  # rows a side, so that a tile stays in the second-level cache
_MOST_SUMS = 2**23  # held at once


class RowGroups(NamedTuple):
    """Rows sorted into runs. The rows of a run share their cluster and their sampling weight."""

    starts: Ints  # each group's first row, then the number of rows
    of_row: Ints  # each row's group
    clusters: Ints  # each group's cluster


class Extremes(NamedTuple):
    """For the Dunn index. Only a cluster's least or greatest entry is exact, not each row's."""

    nearest_other: Floats
    farthest_own: Floats

    @classmethod
    def empty(cls, n_rows: int) -> "Extremes":
        return cls(np.full(n_rows, np.inf), np.zeros(n_rows))


def row_bands(space: Space, groups: RowGroups, n_scored: int, at_least: int) -> list[range]:
    """Runs of the first `n_scored` rows, each short enough for its sums to fit in memory."""
    n_tiles = _MOST_SUMS // (_n_powers(space) * len(groups.clusters) * _TILE)
    return _split(range(n_scored), max(2, min(n_tiles, -(-n_scored // at_least // _TILE))) * _TILE)


def summed_distances(
    space: Space, groups: RowGroups, band: range, progress: Progress
) -> tuple[Floats, Extremes]:
    """`sums[0, group, row - band.start]`, and the extremes of the band's rows.

    Each distance counts by the weight of the group's row, where the space has weights. Where the
    space has no coordinates, `sums[1]` holds the squared distances likewise.
    """
    sums = np.zeros((_n_powers(space), len(groups.clusters), len(band)))
    extremes = Extremes.empty(band.stop)
    _add_band(DistanceTiles(space), space.weights, groups, band, sums, extremes, progress)
    return sums, Extremes(*(each[band.start :] for each in extremes))


def _n_powers(space: Space) -> int:
    """1 for the distances alone, 2 where their squares are summed too."""
    return 1 if space.has_coordinates else 2


def _add_band(
    tiles: DistanceTiles,
    weights: Floats,
    groups: RowGroups,
    band: range,
    sums: Floats,
    extremes: Extremes,
    progress: Progress,
) -> None:
    unused = Extremes.empty(band.stop)

    def add(pair: tuple[range, range]) -> None:
        rows, columns = pair
        both_ways = columns.start in band and columns != rows
        tile = tiles.between(rows, columns)
        position = rows.start, columns.start, both_ways, band.start, weights
        _add_tile(tile, *position, sums[0], *groups, *extremes)
        if len(sums) > 1:
            _add_tile(tile**2, *position, sums[1], *groups, *unused)

    # Blocks are paired as in a round-robin tournament. No two threads then add to the same sums,
    # and the order of the additions does not depend on the number of threads.
    blocks = _split(band, _TILE)
    outside = _split(range(band.start), _TILE)
    outside += _split(range(band.stop, len(groups.of_row)), _TILE)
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
    tile: Floats, top: int, left: int, both_ways: bool, first: int, weights: Floats,
    sums: Floats, starts: Ints, group_of_row: Ints, clusters: Ints, nearest_other: Floats,
    farthest_own: Floats,
) -> None:  # fmt: skip
    width = tile.shape[1]
    # Non-negative floats sort as their bit patterns do, and only integer min and max vectorise.
    bits = tile.view(np.int64)
    nearest, farthest = nearest_other.view(np.int64), farthest_own.view(np.int64)
    for group in range(group_of_row[left], group_of_row[left + width - 1] + 1):
        start, stop = max(starts[group] - left, 0), min(starts[group + 1] - left, width)
        for i in range(len(tile)):
            row = top + i
            home = group_of_row[row]
            total, least, most = 0.0, bits[i, start], 0
            for j in range(np.uint64(start), np.uint64(stop)):  # unsigned indexes are quicker
                total += tile[i, j]
                least, most = min(least, bits[i, j]), max(most, bits[i, j])
            if len(weights):
                total = 0.0
                for j in range(np.uint64(start), np.uint64(stop)):
                    total += tile[i, j] * weights[np.uint64(left) + j]
            sums[group, row - first] += total
            if clusters[group] == clusters[home]:
                farthest[row] = max(farthest[row], most)
            else:
                nearest[row] = min(nearest[row], least)
                if both_ways:
                    nearest[left + start] = min(nearest[left + start], least)
    for i in range(len(tile) if both_ways else 0):
        mirrored = sums[group_of_row[top + i], left - first : left - first + width]
        weight = weights[top + i] if len(weights) else 1.0
        for j in range(width):
            mirrored[j] += weight * tile[i, j]
