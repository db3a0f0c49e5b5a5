"""Predicates as SQL that matches exactly the rows that were counted."""

import functools
import math
import unicodedata
from collections.abc import Callable

from dbcluster.core.data.columns import Column
from dbcluster.core.explain.rules.round_thresholds import TIME_KINDS, as_written, just_inside
from dbcluster.core.explain.value_text import DAY, TIME_UNITS, moment

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # years 1 to 9999
_EXACT_SECONDS = 2**33  # up to here a float8 tells each microsecond from the next


class PredicateWriter:
    """Writes the predicates on one column."""

    def __init__(self, column: Column, may_equal: Callable[[float], bool]) -> None:
        self._column, self._may_equal = column, may_equal
        self._name = column.expression or identifier(column.name)

    def write(self, intervals: list[list[float]], on_edge: bool) -> str:
        """`on_edge` is whether any row was read as equal to an end of an interval."""
        kind, (low, high) = self._column.kind, intervals[0]
        if kind == "category":
            return self._categories(intervals)
        if kind == "boolean":
            return self._name if low > 0 else f"NOT {self._name}"
        if kind in TIME_KINDS:
            return self._times(low, just_inside(high, 0) if math.isfinite(high) else high)
        ranges = [self._numbers(low, high, on_edge) for low, high in intervals if low <= high]
        return ranges[0] if len(ranges) == 1 else f"({' OR '.join(reversed(ranges))})"

    def _numbers(self, low: float, high: float, on_edge: bool) -> str:
        (start, is_over), (end, is_under) = as_written(low, 0), as_written(high, 1)
        subject = self._name + ("::numeric" if self._column.kind == "money" else "")
        if on_edge and not all(map(self._may_equal, filter(math.isfinite, (start, end)))):
            subject += "::float8"
        if low == high:
            return f"{subject} = {_number(low)}"
        if math.isfinite(low) and math.isfinite(high) and not (is_over or is_under):
            return f"{subject} BETWEEN {_number(low)} AND {_number(high)}"
        ends = [(">" if is_over else ">=", start), ("<" if is_under else "<=", end)]
        written = [f"{subject} {sign} {_number(at)}" for sign, at in ends if math.isfinite(at)]
        return " AND ".join(written) or f"{subject} IS NOT NULL"

    def _categories(self, intervals: list[list[float]]) -> str:
        is_excluded = math.isinf(intervals[0][0])
        codes = [intervals[0][1] + 1] if is_excluded else [c for c, _ in intervals if c >= 0]
        names = [self._column.categories[int(code)] for code in sorted(codes)]
        texts = [text for name in names for text in self._column.spellings.get(name, [name])]
        listed = ", ".join(map(literal, texts))
        if len(texts) == 1:
            return f"{self._text} {'<>' if is_excluded else '='} {listed}"
        return f"{self._text} {'NOT IN' if is_excluded else 'IN'} ({listed})"

    @functools.cached_property
    def _text(self) -> str:
        """The column's collation may ignore case or accents, which matters for lookalikes only."""
        categories = self._column.categories
        has_lookalikes = len({_letters(category) for category in categories}) < len(categories)
        subject = f"{self._name}::text" if self._column.needs_cast else self._name
        return subject + (' COLLATE "C"' if has_lookalikes else "")

    def _times(self, low: float, high: float) -> str:
        ends = [(">=", low), ("<", high)]
        return " AND ".join(self._time(sign, end) for sign, end in ends if math.isfinite(end))

    def _time(self, sign: str, value: float) -> str:
        kind = self._column.kind
        seconds = value * DAY if kind == "date" else value
        epoch = f"extract(epoch FROM {self._name})"
        if kind == "date" and _FIRST_SECOND <= seconds <= _LAST_SECOND:
            return f"{self._name} {sign} DATE '{moment(seconds)[:10]}'"
        if not seconds.is_integer() or abs(seconds) >= _EXACT_SECONDS:
            return f"{epoch}::float8 {sign} {_number(seconds)}"
        if kind == "interval":  # comparing intervals would count a year as 360 days
            return f"{epoch} {sign} {_product(int(seconds))}"
        zone = "+00" if kind == "timestamptz" else ""
        return f"{self._name} {sign} {kind.upper()} '{moment(seconds)}{zone}'"


def _number(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _product(seconds: int) -> str:
    """Seconds as so many days, hours or minutes, where that can't overflow an integer."""
    size = next(size for size in TIME_UNITS.values() if seconds % size == 0)
    return f"{seconds // size} * {size}" if 1 < size <= abs(seconds) < 2**31 else str(seconds)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
