"""Rule induction: a SQL condition for each cluster, with its measured precision and coverage.

A rule is a conjunction of up to four predicates, each on one column, as in subgroup discovery and
PRIM (Friedman and Fisher, 1999). It is made in four steps: search a sample for the predicates with
the best F1 score (`greedy_search`), move their thresholds to round values (`round_thresholds`),
count the matches among all rows (`predicates`), and write the SQL (`sql_conditions`).
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.columns import NULL_BITS, Column
from dbcluster.core.explain.cluster_rows import ClusterRows
from dbcluster.core.explain.rules import date_line
from dbcluster.core.explain.rules.greedy_search import search_rules
from dbcluster.core.explain.rules.predicates import UNUSED, Predicates, count_matches
from dbcluster.core.explain.rules.round_thresholds import Rounder, round_number
from dbcluster.core.explain.rules.sql_conditions import PredicateWriter
from dbcluster.core.explain.weighted_sample import WeightedSample
from dbcluster.core.prepare.numeric_codes import category_positions
from dbcluster.runtime.rowwise import map_rows, per_row
from dbcluster.runtime.spill import allocate


class Rule(NamedTuple):
    label: int
    condition: str
    precision: float  # of the rows that match, the share in the cluster
    coverage: float  # of the cluster's rows, the share that match


class WholeSource(NamedTuple):
    """The columns as SQL sees them: before values were repaired, and rows were excluded.

    An excluded row that matches a rule lowers its precision.
    """

    columns: Sequence[Column]
    kept: Bools


class RuleFinder:
    def __init__(self, clusters: ClusterRows, whole: WholeSource | None) -> None:
        self._clusters = clusters
        self._source_columns = {column.name: column for column in whole.columns} if whole else {}
        if whole:  # excluded rows are counted as noise
            self._clusters = replace(clusters, labels=allocate(len(whole.kept), np.int32))
            self._clusters.labels[:] = clusters.k
            self._clusters.labels[whole.kept] = clusters.labels

    def for_no_columns(self) -> tuple[Rule, ...]:
        shares = (self._clusters.sizes[:-1] / len(self._clusters.labels)).tolist()
        return tuple(Rule(label, "TRUE", share, 1.0) for label, share in enumerate(shares))

    def for_columns(
        self, columns: Sequence[Column], sample: WeightedSample, candidates: Ints
    ) -> tuple[Rule, ...]:
        """`candidates` are the columns that each cluster may use."""
        return self._measured(*self._rounded(columns, sample, candidates))

    def for_places(
        self, latitude: Column, longitude: Column, sample: WeightedSample
    ) -> tuple[Rule, ...]:
        sample, candidates = date_line.with_other_numberings(sample)
        predicates, rounders = self._rounded([latitude, *[longitude] * 3], sample, candidates)
        date_line.to_source_numbering(predicates, sample)
        return self._measured(predicates, rounders)

    def _rounded(
        self, columns: Sequence[Column], sample: WeightedSample, candidates: Ints
    ) -> tuple[Predicates, list[Rounder]]:
        predicates, slack = search_rules(sample, candidates)
        rounders = [
            Rounder(self._in_source(column), ascending)
            for column, ascending in zip(columns, sample.ascending, strict=True)
        ]
        for label, t, f in predicates.in_use():
            rounders[f].round_ends(predicates.intervals[label, t, 0], slack[label, t])
        return predicates, rounders

    def _in_source(self, column: Column) -> Column:
        """The column with the source's values, but for categories in their usual spelling."""
        if not (source := self._source_columns.get(column.name)):
            return column
        if source.kind != column.kind:  # numbers that were taken as categories
            return replace(column, values=category_positions(source.values, column.categories, -1))
        if source.categories == column.categories:
            return replace(column, values=source.values)
        code_of = {
            spelling: code
            for code, name in enumerate(column.categories)
            for spelling in column.spellings.get(name, [name])
        }
        # A blank text was taken as missing, but SQL sees one more category, which no rule names.
        codes = np.array([*(code_of.get(text, -1) for text in source.categories), np.nan])
        values = per_row(lambda old: codes[np.nan_to_num(old, nan=-1).astype(int)], source.values)
        return replace(column, values=values)

    def _measured(self, predicates: Predicates, rounders: list[Rounder]) -> tuple[Rule, ...]:
        columns = [rounder.column for rounder in rounders]
        ceilings: dict[int, float] = {}
        for label, t, f in predicates.in_use():
            highs = predicates.intervals[label, t, :, 1]
            if columns[f].kind == "number" and math.inf in highs.tolist():
                if f not in ceilings:
                    ceilings[f] = _ceiling(columns[f].values)
                highs[highs == math.inf] = ceilings[f]

        matches = count_matches(predicates, columns, self._clusters)
        precisions = (matches.own_rows / np.maximum(matches.rows, 1)).tolist()
        coverages = (matches.own_rows / self._clusters.sizes[:-1]).tolist()
        writers = [PredicateWriter(rounder.column, rounder.may_equal) for rounder in rounders]
        intervals, on_edge = predicates.intervals.tolist(), matches.on_edge.tolist()
        rules = []
        for label, used in enumerate(predicates.columns.tolist()):
            parts = zip(used, intervals[label], on_edge[label], strict=True)
            written = [writers[f].write(*predicate) for f, *predicate in parts if f != UNUSED]
            condition = " AND ".join(written) or "TRUE"
            rules.append(Rule(label, condition, precisions[label], coverages[label]))
        return tuple(rules)


def _ceiling(values: Floats) -> float:
    """In PostgreSQL, NaN is above every number, so `x >= 5` needs an upper end to shut it out.

    This is a round number above every finite value, or infinity where the column has no NaN.
    """

    def has_nan(chunk: Floats) -> bool:
        nans = chunk[np.isnan(chunk)]
        return len(nans) > 0 and bool((nans.view(np.uint64) != NULL_BITS).any())

    def ends(chunk: Floats) -> tuple[float, float]:
        finite = chunk[np.isfinite(chunk)]
        return float(finite.min(initial=math.inf)), float(finite.max(initial=-math.inf))

    if not any(map_rows(has_nan, values)):
        return math.inf
    lows, highs = zip(*map_rows(ends, values), strict=True)
    low, high = min(lows), max(highs)
    return round_number(high, min(high + (high - low), sys.float_info.max))
