"""DIANA, divisive analysis (Macnaughton-Smith et al., 1964; Kaufman and Rousseeuw, 1990).

All rows start in one cluster. To split a cluster, the row that is farthest from the others on
average starts a splinter group. Rows that are nearer to that group than to the rest then join it,
one at a time. A split's height is the diameter of the cluster. Equal rows move together, so the
time depends on the distinct rows alone.

Every cluster is split in the end, so the splits are put in order only once their heights are known.
Sums of distances are handed down and diameters are gathered from below, so a split costs its
splinter group times its cluster. That keeps even a lopsided tree quadratic, in linear memory.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from dbcluster.core.algorithms.clustering import Clusterer, Problem, Tree
from dbcluster.core.algorithms.divisive.splinter_group import (
    BATCH_ROWS,
    Division,
    diameters,
    finish_split,
    grow_splinter,
    split_to_the_end,
    start_split,
    sum_distances,
)
from dbcluster.core.algorithms.trees import cut_tree, parents, require_finite, tree_from_edges
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.findings import Measure
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.geometry.duplicates import first_copies
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.threads import map_items, map_ranges

_FIRST_SUMS = 0.25  # their share of the time, for progress


def begin(problem: Problem, progress: Progress) -> Clusterer:
    firsts = first_copies(problem.space.points)
    distinct, copies = np.unique(firsts, return_counts=True)
    division = _divide(problem.space.take(distinct), copies.astype(float), progress)
    tree = _tree(division, distinct, firsts)
    measures = (_coefficient(tree),)
    progress(1.0)
    return lambda k, _: replace(cut_tree(problem.space, tree, k), measures=measures)


def memory(problem: Problem, k: int) -> int:
    return 3 * problem.space.points.nbytes + 240 * problem.space.n_rows


def _divide(space: Space, copies: Floats, progress: Progress) -> Division:
    n_rows = space.n_rows
    sums = _first_sums(space, copies, part(progress, 0, _FIRST_SUMS))
    require_finite(sums)
    starts, stops = np.zeros((2, n_rows), np.int64)
    division = Division(
        np.arange(n_rows),
        copies,
        sums,
        np.full(n_rows, sums.max()),
        starts,
        stops,
        np.zeros(n_rows),
    )
    clusters = [(0, n_rows)]
    while clusters:
        parted = 1 - sum((stop - start) ** 2 for start, stop in clusters) / n_rows**2
        report = part(part(progress, _FIRST_SUMS, 1), parted, parted + 1)
        report(0)
        halves = map_items(partial(_advance, space, division, report), clusters)
        clusters = [half for pair in halves for half in pair]
    return division


def _first_sums(space: Space, copies: Floats, progress: Progress) -> Floats:
    rows, columns, sums = np.arange(space.n_rows), space.points.T.copy(), np.empty(space.n_rows)

    def work(start: int, stop: int) -> None:
        sum_distances(space, rows, copies, columns, sums, start, stop)
        progress(stop / space.n_rows)

    map_ranges(work, space.n_rows, 128)
    return sums


def _advance(
    space: Space, division: Division, progress: Progress, cluster: tuple[int, int]
) -> list[tuple[int, int]]:
    """Split a cluster, and return what is left to split. Reports the share of pairs parted."""
    start, stop = cluster
    if stop - start <= BATCH_ROWS:
        split_to_the_end(space, division, start, stop)
        return []
    split, n_moved = start_split(space, division, start, stop), 0
    while grow_splinter(space, split, n_moved):
        n_moved += BATCH_ROWS
        progress(2 * n_moved * (stop - start - n_moved) / space.n_rows**2)
    cut = finish_split(division, split, start)
    return [(start, cut), (cut, stop)]


def _tree(division: Division, distinct: Ints, firsts: Ints) -> Tree:
    """Copies join at height 0, from the last row back. Then the splits are undone, lowest first."""
    heights, rows = diameters(division), distinct[division.rows]
    n_before = np.append(0, np.cumsum(division.copies[division.rows]))
    order = np.lexsort(((n_before[division.stops] - n_before[division.starts])[1:], heights))
    grouped = np.argsort(firsts, kind="stable")[::-1]
    repeats = np.flatnonzero(firsts[grouped] != grouped)
    return tree_from_edges(
        np.concatenate([grouped[repeats + 1], rows[order]]),
        np.concatenate([grouped[repeats], rows[order + 1]]),
        np.concatenate([np.zeros(len(repeats)), heights[order]]),
    )


def _coefficient(tree: Tree) -> Measure:
    """The mean over rows of 1 - (diameter of the row's last cluster) / (diameter of all)."""
    if not tree.heights.any():
        return Measure("divisive_coefficient", None, note="No two rows are apart.")
    n_rows = len(tree.heights) + 1
    last_diameters = tree.heights[parents(tree)[:n_rows] - n_rows]
    return Measure("divisive_coefficient", float(1 - last_diameters.mean() / tree.heights[-1]))
