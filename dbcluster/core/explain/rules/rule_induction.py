"""Rule induction: a SQL condition for each cluster, with its measured precision and coverage.

A rule is a conjunction of up to four predicates, each on one column, as in subgroup discovery and
PRIM (Friedman and Fisher, 1999). It is made in four steps: search a sample for the predicates with
the best F1 score (`greedy_search`), move their thresholds to round values (`round_thresholds`),
count the matches among all rows (`predicates`), and write the SQL (`sql_conditions`).
"""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.columns import Column
from dbcluster.core.explain.cluster_rows import ClusterRows
from dbcluster.core.explain.effect_sizes import Contrast
from dbcluster.core.explain.rules.greedy_search import WeightedSample, draw_sample, search_rules
from dbcluster.core.explain.rules.predicates import UNUSED, Predicates, count_matches
from dbcluster.core.explain.rules.round_thresholds import TIME_KINDS, round_number, threshold
from dbcluster.core.explain.rules.sql_conditions import PredicateWriter
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.moments import measure_moments
from dbcluster.runtime.spill import allocate

# How many columns each cluster searches: the first of these counts at which all clusters together
# use at most `_FEW_COLUMNS`, since each column in use must be sorted.
_CANDIDATES = (16, 10, 6)
_FEW_COLUMNS = 64


class Rule(NamedTuple):
    label: int
    condition: str
    precision: float  # of the rows that match, the share in the cluster
    coverage: float  # of the cluster's rows, the share that match


class WholeSource(NamedTuple):
    """The columns before rows were excluded. An excluded row that matches lowers the precision."""

    columns: Sequence[Column]
    kept: Bools


def find_rules(
    contrasts: Sequence[Contrast], clusters: ClusterRows, whole: WholeSource | None
) -> tuple[Rule, ...]:
    counted = clusters
    if whole:
        counted = replace(clusters, labels=allocate(len(whole.kept), np.int32))
        counted.labels[:] = clusters.k
        counted.labels[whole.kept] = clusters.labels
    if not contrasts:
        shares = (clusters.sizes[:-1] / len(counted.labels)).tolist()
        return tuple(Rule(label, "TRUE", share, 1.0) for label, share in enumerate(shares))
    contrasts, candidates = _shortlist(contrasts)
    columns = [contrast.column for contrast in contrasts]
    sample = draw_sample(columns, clusters)
    predicates, slack = search_rules(sample, candidates)
    if whole:
        by_name = {column.name: column for column in whole.columns}
        columns = [by_name[column.name] for column in columns]
    _round_ends(predicates, slack, columns, sample)

    matches = count_matches(predicates, columns, counted)
    precisions = (matches.own_rows / np.maximum(matches.rows, 1)).tolist()
    coverages = (matches.own_rows / clusters.sizes[:-1]).tolist()
    writers = [PredicateWriter(column) for column in columns]
    rules = []
    for label, positions in enumerate(predicates.columns.tolist()):
        parts = zip(
            positions, predicates.intervals[label].tolist(), matches.on_edge[label], strict=True
        )
        written = [
            writers[f].write(intervals, on_edge) for f, intervals, on_edge in parts if f != UNUSED
        ]
        condition = " AND ".join(written) or "TRUE"
        rules.append(Rule(label, condition, precisions[label], coverages[label]))
    return tuple(rules)


def _shortlist(contrasts: Sequence[Contrast]) -> tuple[list[Contrast], Ints]:
    """The columns worth searching, and each cluster's own among them, the most telling first."""
    promise = np.stack(
        [np.abs(each.effects).max(axis=1) + np.fmax(1 - each.spreads, 0) for each in contrasts],
        axis=1,
    )
    ranked = np.argsort(-promise, axis=1, kind="stable")
    for count in _CANDIDATES:
        best, used = ranked[:, :count], np.unique(ranked[:, :count])
        if len(used) <= _FEW_COLUMNS:
            break
    return [contrasts[position] for position in used], np.searchsorted(used, best)


def _round_ends(
    predicates: Predicates, slack: Floats, columns: Sequence[Column], sample: WeightedSample
) -> None:
    ceiling = functools.cache(lambda f: _ceiling(columns[f]))
    for label, t in np.argwhere(predicates.columns != UNUSED).tolist():
        f, interval = int(predicates.columns[label, t]), predicates.intervals[label, t, 0]
        kind = columns[f].kind
        if kind in ("category", "boolean"):
            continue
        for side, (below, above) in enumerate(slack[label, t].tolist()):
            if math.isfinite(interval[side]):
                value = threshold(kind, below, above, sample.ascending[f])
                is_open = side == 1 and kind in TIME_KINDS
                interval[side] = math.nextafter(value, -math.inf) if is_open else value
        # PostgreSQL's NaN is above every number, and a Column can't tell it from NULL.
        # An upper end shuts out both.
        if kind == "number" and interval[1] == math.inf:
            interval[1] = ceiling(f)


def _ceiling(column: Column) -> float:
    """A round number above every finite value; infinity where none is missing."""
    if not missing_rows(column.values).any():
        return math.inf
    moments = measure_moments(column.values)
    low, high = float(moments.low[0]), float(moments.high[0])
    return round_number(high, min(high + (high - low), sys.float_info.max))
