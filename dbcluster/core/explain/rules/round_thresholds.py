"""Round values for a rule's thresholds: 500 rather than 497.31, or the first of a month."""

import math

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import Kind
from dbcluster.core.explain.value_text import DAY, TIME_UNITS

TIME_KINDS = ("date", "timestamp", "timestamptz", "interval")

# A threshold keeps this share of the gap clear at each end, since rows that were not sampled are
# likeliest to lie next to those that were.
_MARGIN = 0.15


def threshold(kind: Kind, below: float, above: float, ascending: Floats) -> float:
    """A round value over `below` and up to `above`. A number equals none of `ascending`."""
    if kind == "date":
        return math.ceil(_round_moment(below * DAY, above * DAY) / DAY)
    if kind == "interval":
        return _round_duration(below, above)
    if kind in TIME_KINDS:
        return _round_moment(below, above)
    value = round_number(below, above)
    position = int(ascending.searchsorted(value))
    if 0 < position < len(ascending) and ascending[position] == value:
        return round_number(float(ascending[position - 1]), value)
    return value


def round_number(below: float, above: float) -> float:
    """The number with the fewest digits in the middle part of the range."""
    middle, reach = below / 2 + above / 2, (above / 2 - below / 2) * (1 - 2 * _MARGIN)
    if not reach > 0:
        return above
    # At most one multiple of the first step is in reach, and at least one of the last.
    power = math.floor(math.log10(reach)) + 2
    for exponent in range(min(power, 307), max(power - 3, -307), -1):
        for lead in (10, 5):
            multiple = round(middle / (lead * 10.0 ** (exponent - 1))) * lead
            value = float(f"{multiple}e{exponent - 1}")
            if abs(value - middle) <= reach:
                return value
    return middle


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
