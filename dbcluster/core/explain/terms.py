"""Rules as arrays, and the count of the rows that they match."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.explain.groups import Groups
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import CHUNK_ROWS, map_rows

MAX_TERMS = 4
MAX_SPANS = 4
UNUSED = -1
_TASK_ROWS = 16_384
_BLOCK_ROWS, _LEAST_BLOCK_ROWS = 512, 32
_MANY_RULES = 12  # for each column that they use


class Terms(NamedTuple):
    """By cluster and term. A row matches if, for each term, its value lies in one of the spans.

    A number has one span. Categories have one per listed value, or one each side of a barred one.
    """

    columns: Ints  # or UNUSED
    spans: Floats  # [low, high], ends included; NaN where unused


class Matches(NamedTuple):
    rows: Ints  # by cluster: the rows that its rule matches
    own_rows: Ints  # and those of them that are in the cluster
    on_edge: Bools  # by cluster and term: whether a row that may match equals an end of the span


def count_matches(terms: Terms, columns: Sequence[Column], groups: Groups) -> Matches:
    """Apply every rule to every row."""
    used = np.unique(terms.columns[terms.columns != UNUSED])
    places = np.where(terms.columns == UNUSED, UNUSED, np.searchsorted(used, terms.columns))
    sources = [columns[place].values for place in used]
    # Taken cluster by cluster, a block of rows lies wholly outside most rules.
    by_cluster = groups.k > _MANY_RULES * len(used)

    compact = Terms(places, terms.spans)

    def work(of_row: Labels, *chunks: Floats) -> Matches:
        rows = np.argsort(of_row, kind="stable") if by_cluster else slice(None)
        values = np.empty((len(chunks), len(of_row)))
        for line, chunk in zip(values, chunks, strict=True):
            line[:] = chunk[rows]
        counts = np.zeros((2, len(places)), dtype=np.int64)
        matches = Matches(counts[0], counts[1], np.zeros(places.shape, dtype=np.bool_))
        _count(values, of_row[rows], by_cluster, compact, matches)
        return matches

    size = CHUNK_ROWS if by_cluster else _TASK_ROWS
    rows, own_rows, on_edge = zip(*map_rows(work, groups.of_row, *sources, size=size), strict=True)
    return Matches(np.sum(rows, axis=0), np.sum(own_rows, axis=0), np.any(on_edge, axis=0))


@kernel
def _count(
    values: Floats, of_row: Labels, by_cluster: bool, terms: Terms, matches: Matches
) -> None:
    ranges = np.empty((len(values), 2))
    reachable = np.empty(len(terms.columns), dtype=np.int64)
    passed = np.empty(_BLOCK_ROWS, dtype=np.int64)
    stop = 0
    while stop < len(of_row):
        start, stop = stop, min(stop + _BLOCK_ROWS, len(of_row))
        if by_cluster:  # a block within one cluster has narrow ranges
            for row in range(start + _LEAST_BLOCK_ROWS, stop):
                if of_row[row] != of_row[row - 1]:
                    stop = row
                    break
        labels = of_row[start:stop]
        for f in range(len(values)):
            _find_range(values[f, start:stop], ranges[f])
        for label in reachable[: _find_reachable(terms.columns, terms.spans, ranges, reachable)]:
            for j in range(len(labels)):
                passed[j] = 0
            needed = 0
            for t in range(MAX_TERMS):
                f = terms.columns[label, t]
                if f != UNUSED:
                    needed += 1
                    if _add_passes(values[f, start:stop], terms.spans[label, t], passed):
                        matches.on_edge[label, t] = True
            n_rows = n_own = 0
            for j in range(len(labels)):
                n_rows += passed[j] == needed
                n_own += (passed[j] == needed) & (labels[j] == label)
            matches.rows[label] += n_rows
            matches.own_rows[label] += n_own


@kernel
def _find_range(values: Floats, out: Floats) -> None:
    low, high = np.inf, -np.inf
    for j in range(len(values)):
        low = values[j] if values[j] < low else low
        high = values[j] if values[j] > high else high
    out[0], out[1] = low, high


@kernel
def _find_reachable(columns: Ints, spans: Floats, ranges: Floats, found: Ints) -> int:
    """Lists the rules with no one-span term wholly outside its column's range, and counts them."""
    n_found = 0
    for label in range(len(columns)):
        for t in range(MAX_TERMS):
            f, low, high = columns[label, t], spans[label, t, 0, 0], spans[label, t, 0, 1]
            is_single = f != UNUSED and np.isnan(spans[label, t, 1, 0])
            if is_single and (low > ranges[f, 1] or high < ranges[f, 0]):
                break
        else:
            found[n_found] = label
            n_found += 1
    return n_found


@kernel
def _add_passes(values: Floats, spans: Floats, passed: Ints) -> int:
    """Adds 1 for each value in a span, and counts those on a span's edge."""
    n_on_edge = 0
    for s in range(MAX_SPANS):
        low, high = spans[s, 0], spans[s, 1]
        if low != low:
            break
        for j in range(len(values)):
            passed[j] += (values[j] >= low) & (values[j] <= high)
            n_on_edge += (values[j] == low) | (values[j] == high)
    return n_on_edge
