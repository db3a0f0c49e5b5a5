"""Rules held as arrays of predicates, and the exact count of the rows that they match."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.data.numbers import known_range
from dbcluster.core.explain.cluster_rows import ClusterRows
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import CHUNK_ROWS, map_rows

MAX_PREDICATES = 4
MAX_INTERVALS = 4
UNUSED = -1
_TASK_ROWS = 16_384
_BLOCK_ROWS, _LEAST_BLOCK_ROWS = 512, 32
_MANY_RULES = 12  # rules per column in use, above which rows are sorted by cluster


class Predicates(NamedTuple):
    """Each cluster's rule. A row passes a predicate if its value lies in one of the intervals.

    A number has one interval. Categories are intervals of their codes: one for each listed value,
    or one on each side of an excluded value.
    """

    columns: Ints  # (k, MAX_PREDICATES); UNUSED where the rule is shorter
    intervals: Floats  # (k, MAX_PREDICATES, MAX_INTERVALS, 2), ends included; NaN where unused

    def in_use(self) -> list[tuple[int, int, int]]:
        """Each predicate's cluster, its place in the rule, and its column."""
        rules = enumerate(self.columns.tolist())
        return [(label, t, f) for label, rule in rules for t, f in enumerate(rule) if f != UNUSED]


class Matches(NamedTuple):
    rows: Ints  # by cluster: the rows that its rule matches
    own_rows: Ints  # and those of them that are in the cluster
    on_edge: Bools  # by cluster and predicate: whether a row may equal one of its thresholds


def count_matches(
    predicates: Predicates, columns: Sequence[Column], clusters: ClusterRows
) -> Matches:
    """Apply every rule to every row."""
    used = sorted({*predicates.columns.ravel().tolist()} - {UNUSED})
    position_of = np.full(len(columns) + 1, UNUSED)  # the last is UNUSED's own
    position_of[used] = np.arange(len(used))
    positions = position_of[predicates.columns]
    sources = [columns[position].values for position in used]
    # With many rules, sorting the rows by cluster pays: a block of rows then has narrow ranges,
    # and the rules that lie outside them are skipped.
    by_cluster = clusters.k > _MANY_RULES * len(used)

    compact = Predicates(positions, predicates.intervals)

    def work(labels: Labels, *chunks: Floats) -> Matches:
        rows = np.argsort(labels, kind="stable") if by_cluster else slice(None)
        values = np.empty((len(chunks), len(labels)))
        for f, chunk in enumerate(chunks):
            values[f] = chunk[rows]
        counts = np.zeros((2, len(positions)), dtype=np.int64)
        matches = Matches(counts[0], counts[1], np.zeros(positions.shape, dtype=np.bool_))
        _count(values, labels[rows], by_cluster, compact, matches)
        return matches

    size = CHUNK_ROWS if by_cluster else _TASK_ROWS
    total, *others = map_rows(work, clusters.labels, *sources, size=size)
    for other in others:
        total = Matches(*map(np.add, total, other))
    return total


@kernel
def _count(
    values: Floats, labels: Labels, by_cluster: bool, predicates: Predicates, matches: Matches
) -> None:
    ranges = np.empty((len(values), 2))
    possible = np.empty(len(predicates.columns), dtype=np.int64)
    passed = np.empty(_BLOCK_ROWS, dtype=np.int64)
    stop = 0
    while stop < len(labels):
        start, stop = stop, min(stop + _BLOCK_ROWS, len(labels))
        if by_cluster:  # a block within one cluster has narrow ranges
            for row in range(start + _LEAST_BLOCK_ROWS, stop):
                if labels[row] != labels[row - 1]:
                    stop = row
                    break
        block = labels[start:stop]
        for f in range(len(values)):
            ranges[f, 0], ranges[f, 1] = known_range(values[f, start:stop])
        for label in possible[
            : _find_possible(predicates.columns, predicates.intervals, ranges, possible)
        ]:
            for j in range(len(block)):
                passed[j] = 0
            needed = 0
            for t in range(MAX_PREDICATES):
                f = predicates.columns[label, t]
                if f != UNUSED:
                    needed += 1
                    if _add_passes(values[f, start:stop], predicates.intervals[label, t], passed):
                        matches.on_edge[label, t] = True
            n_rows = n_own = 0
            for j in range(len(block)):
                n_rows += passed[j] == needed
                n_own += (passed[j] == needed) & (block[j] == label)
            matches.rows[label] += n_rows
            matches.own_rows[label] += n_own


@kernel
def _find_possible(columns: Ints, intervals: Floats, ranges: Floats, found: Ints) -> int:
    """Lists the rules that could match a row within `ranges`, and returns their number."""
    n_found = 0
    for label in range(len(columns)):
        for t in range(MAX_PREDICATES):
            f, low, high = columns[label, t], intervals[label, t, 0, 0], intervals[label, t, 0, 1]
            is_single = f != UNUSED and np.isnan(intervals[label, t, 1, 0])
            if is_single and (low > ranges[f, 1] or high < ranges[f, 0]):
                break
        else:
            found[n_found] = label
            n_found += 1
    return n_found


@kernel
def _add_passes(values: Floats, intervals: Floats, passed: Ints) -> int:
    """Adds 1 for each value in a interval, and counts those on a interval's edge."""
    n_on_edge = 0
    for s in range(MAX_INTERVALS):
        low, high = intervals[s, 0], intervals[s, 1]
        if low != low:
            break
        for j in range(len(values)):
            passed[j] += (values[j] >= low) & (values[j] <= high)
            n_on_edge += (values[j] == low) | (values[j] == high)
    return n_on_edge
