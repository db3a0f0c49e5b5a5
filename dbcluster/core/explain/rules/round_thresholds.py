"""Round values for a rule's thresholds: 500 rather than 497.31, or the first of a month."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import Column, Kind
from dbcluster.core.data.numbers import are_whole
from dbcluster.core.explain.value_text import DAY, TIME_UNITS

TIME_KINDS = ("date", "timestamp", "timestamptz", "interval")

# A threshold keeps this share of the gap clear at each end, since rows that were not sampled are
# likeliest to lie next to those that were.
_MARGIN = 0.15


class Rounder:
    """Rounds the thresholds on one column. `ascending` are its sampled values."""

    def __init__(self, column: Column, ascending: Floats) -> None:
        self.column = column
        self._values = ascending[: ascending.searchsorted(math.inf)]

    def round_ends(self, interval: Floats, slack: Floats) -> None:
        """Moves each end of the interval to a round value between the two of its `slack`."""
        kind = self.column.kind
        if kind in ("category", "boolean"):
            return
        for side, (below, above) in enumerate(slack.tolist()):
            if math.isinf(interval[side]):
                if not (gap := self._gap_to_code(side)):
                    continue
                below, above = gap
            if kind in TIME_KINDS:  # a period includes its start, and stops short of its end
                value = _round_time(kind, below, above)
                interval[side] = just_inside(value, side) if side else value
            else:
                interval[side] = self._round_end(side, below, above)
        if kind not in TIME_KINDS:
            self._use_equality(interval)

    def may_equal(self, threshold: float) -> bool:
        """Whether a value that was read as `threshold` is sure to equal it in SQL too.

        A `numeric` or `bigint` can have more digits than were read: 1 / 3.0 * 3 is read as 1, but
        is less. So a column of such a type is trusted only at 0, and at whole numbers if it holds
        amounts like 12.50.
        """
        if abs(threshold) >= 1e13 or _digits(threshold) > 13:
            return False
        if threshold == 0 or not self.column.needs_cast:
            return True
        return threshold.is_integer() and self._holds_amounts

    @functools.cached_property
    def _is_whole(self) -> bool:
        return are_whole(self._values)

    @functools.cached_property
    def _holds_amounts(self) -> bool:
        values = self._values.clip(-1e13, 1e13)
        return not self._is_whole and bool((values == values.round(6)).all())

    def _gap_to_code(self, side: int) -> tuple[float, float] | None:
        """Where an open end must stop, to shut out a code for "no value" such as 999."""
        least, most = float(self._values[0]), float(self._values[-1])
        if side and (codes := [code for code in self.column.codes if code > most]):
            return most, min(*codes, 2 * most - least)
        if not side and (codes := [code for code in self.column.codes if code < least]):
            return max(*codes, 2 * least - most), least
        return None

    def _round_end(self, side: int, below: float, above: float) -> float:
        """The end that is simplest to read, of those that part `below` from `above`."""
        middle, half = below / 2 + above / 2, above / 2 - below / 2
        least, best = math.inf, below if side else above
        for values in _round_numbers(below, above), (below, above):
            for value in values:
                is_strict = value == (above if side else below)
                is_marginal = abs(value - middle) > half * (1 - 2 * _MARGIN)
                is_fraction = self._is_whole and not value.is_integer()
                cost: float = _digits(value) if value or below < 0 < above else -2
                cost += 1.5 * is_strict + 0.9 * is_marginal + 2 * is_fraction
                if cost < least and (
                    self.may_equal(value) or not (is_strict or self._occurs(value))
                ):
                    least, best = cost, just_inside(value, side) if is_strict else value
                    if not (is_marginal or is_fraction):
                        break  # those that follow are no rounder
        return best

    def _occurs(self, value: float) -> bool:
        return bool(self._values[self._values.searchsorted(value) % len(self._values)] == value)

    def _use_equality(self, interval: Floats) -> None:
        """`x = 0` for `x <= 0.5`, and `x = 1` for `x > 0`, where no other value passes."""
        start = self._values.searchsorted(interval[0])
        passing = self._values[start : self._values.searchsorted(interval[1], side="right")]
        if len(passing) > 1 and passing[0] == passing[-1] in (0, 1) and self.may_equal(passing[0]):
            interval[:] = passing[0]


def just_inside(threshold: float, side: int) -> float:
    """The closed end that stands for `> threshold` (side 0) or `< threshold` (side 1)."""
    return math.nextafter(threshold, -math.inf if side else math.inf)


def as_written(end: float, side: int) -> tuple[float, bool]:
    """Undoes `just_inside`: the threshold to write, and whether the comparison is strict."""
    outside = just_inside(end, 1 - side)
    if end and math.isfinite(end) and (outside == 0 or _digits(outside) <= 13 < _digits(end)):
        return outside, True
    return end, False


@functools.lru_cache(maxsize=1024)  # each threshold is asked about several times
def _digits(value: float) -> int:
    """How many significant digits it takes to write."""
    return max(len(repr(float(value)).partition("e")[0].replace(".", "").strip("-0")), 1)


def _round_numbers(below: float, above: float) -> Iterator[float]:
    """The round numbers within the range, from the roundest, and the most central first."""
    middle, half = below / 2 + above / 2, above / 2 - below / 2
    if not half > 0:
        return
    power = math.floor(math.log10(half)) + 2
    for exponent in range(min(power, 307), max(power - 4, -307), -1):
        for lead in (10, 5):
            step = lead * 10.0 ** (exponent - 1)
            low, high = math.floor(steps := middle / step), math.ceil(steps)
            for multiple in (low, high) if steps - low <= high - steps else (high, low):
                if abs(multiple - steps) * step <= 2 * half:  # else not worth spelling out
                    value = float(f"{multiple * lead}e{exponent - 1}")
                    if below < value < above:
                        yield value


def _round_time(kind: Kind, below: float, above: float) -> float:
    """A round value over `below` and up to `above`."""
    if kind == "date":
        return math.ceil(_round_moment(below * DAY, above * DAY) / DAY)
    return _round_duration(below, above) if kind == "interval" else _round_moment(below, above)


def round_number(below: float, above: float) -> float:
    """The number with the fewest digits in the middle part of the range."""
    middle, reach = below / 2 + above / 2, (above / 2 - below / 2) * (1 - 2 * _MARGIN)
    central = (value for value in _round_numbers(below, above) if abs(value - middle) <= reach)
    return next(central, middle if reach > 0 else above)


def _round_moment(below: float, above: float) -> float:
    middle, reach = (below + above) / 2, (above - below) * (0.5 - _MARGIN)
    if reach > DAY:
        for unit in ("Y", "M"):
            start = np.datetime64(int(middle), "s").astype(f"datetime64[{unit}]")
            for boundary in (start, start + np.timedelta64(1, unit)):
                value = float(boundary.astype("datetime64[s]").astype(np.int64))
                if abs(value - middle) <= reach:
                    return value
    for size in TIME_UNITS.values():
        value = float(math.floor(middle / size + 0.5) * size)
        if below < value <= above:
            return value
    return round_number(below, above)


def _round_duration(below: float, above: float) -> float:
    for size in TIME_UNITS.values():
        amount = math.ceil(round_number(below / size, above / size))
        if below < amount * size <= above:
            return float(amount * size)
    return round_number(below, above)
