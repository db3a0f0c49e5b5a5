"""A short SQL condition for each cluster, with its measured precision and coverage."""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.columns import Column
from dbcluster.core.explain.conditions import Writer
from dbcluster.core.explain.contrasts import Contrast
from dbcluster.core.explain.groups import Groups
from dbcluster.core.explain.search import Sample, draw_sample, search
from dbcluster.core.explain.terms import UNUSED, Terms, count_matches
from dbcluster.core.explain.thresholds import TIME_KINDS, round_number, threshold
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.moments import measure_moments
from dbcluster.runtime.spill import allocate

_CANDIDATES = (16, 10, 6)  # for each cluster: the first that leaves few columns in all
_FEW_COLUMNS = 64


class Rule(NamedTuple):
    label: int
    condition: str
    precision: float  # of the rows that match, the share in the cluster
    coverage: float  # of the cluster's rows, the share that match


class WholeSource(NamedTuple):
    """The columns with their excluded rows, which a condition matches like any others."""

    columns: Sequence[Column]
    kept: Bools


def find_rules(
    contrasts: Sequence[Contrast], groups: Groups, whole: WholeSource | None
) -> tuple[Rule, ...]:
    counted = groups
    if whole:
        counted = replace(groups, of_row=allocate(len(whole.kept), np.int32))
        counted.of_row[:] = groups.k
        counted.of_row[whole.kept] = groups.of_row
    if not contrasts:
        shares = (groups.sizes[:-1] / len(counted.of_row)).tolist()
        return tuple(Rule(label, "TRUE", share, 1.0) for label, share in enumerate(shares))
    contrasts, candidates = _shortlist(contrasts)
    columns = [contrast.column for contrast in contrasts]
    sample = draw_sample(columns, groups)
    terms, leeway = search(sample, candidates)
    if whole:
        by_name = {column.name: column for column in whole.columns}
        columns = [by_name[column.name] for column in columns]
    _round_ends(terms, leeway, columns, sample)

    matches = count_matches(terms, columns, counted)
    precisions = (matches.own_rows / np.maximum(matches.rows, 1)).tolist()
    coverages = (matches.own_rows / groups.sizes[:-1]).tolist()
    writers = [Writer(column) for column in columns]
    rules = []
    for label, places in enumerate(terms.columns.tolist()):
        parts = zip(places, terms.spans[label].tolist(), matches.on_edge[label], strict=True)
        written = [writers[f].write(spans, on_edge) for f, spans, on_edge in parts if f != UNUSED]
        condition = " AND ".join(written) or "TRUE"
        rules.append(Rule(label, condition, precisions[label], coverages[label]))
    return tuple(rules)


def _shortlist(contrasts: Sequence[Contrast]) -> tuple[list[Contrast], Ints]:
    """The columns worth a search, and each cluster's own among them, the most telling first."""
    promise = np.stack(
        [np.abs(each.effects).max(axis=1) + np.fmax(1 - each.spreads, 0) for each in contrasts],
        axis=1,
    )
    ranked = np.argsort(-promise, axis=1, kind="stable")
    for count in _CANDIDATES:
        best, used = ranked[:, :count], np.unique(ranked[:, :count])
        if len(used) <= _FEW_COLUMNS:
            break
    return [contrasts[place] for place in used], np.searchsorted(used, best)


def _round_ends(terms: Terms, leeway: Floats, columns: Sequence[Column], sample: Sample) -> None:
    ceiling = functools.cache(lambda f: _ceiling(columns[f]))
    for label, t in np.argwhere(terms.columns != UNUSED).tolist():
        f, span = int(terms.columns[label, t]), terms.spans[label, t, 0]
        kind = columns[f].kind
        if kind in ("category", "boolean"):
            continue
        for side, (below, above) in enumerate(leeway[label, t].tolist()):
            if math.isfinite(span[side]):
                value = threshold(kind, below, above, sample.ascending[f])
                is_open = side == 1 and kind in TIME_KINDS
                span[side] = math.nextafter(value, -math.inf) if is_open else value
        # PostgreSQL's NaN is above every number, and a Column can't tell it from NULL.
        # An upper end shuts out both.
        if kind == "number" and span[1] == math.inf:
            span[1] = ceiling(f)


def _ceiling(column: Column) -> float:
    """A round number above every finite value; infinity where none is missing."""
    if not missing_rows(column.values).any():
        return math.inf
    moments = measure_moments(column.values)
    low, high = float(moments.low[0]), float(moments.high[0])
    return round_number(high, min(high + (high - low), sys.float_info.max))
