"""A column's values as people write them."""

import math

import numpy as np

from dbcluster.core.data.columns import Column

DAY = 86_400
TIME_UNITS = {"day": DAY, "hour": 3_600, "minute": 60, "second": 1}
_LONGEST_VALUE = 60


def value_text(column: Column, value: float) -> str:
    """The text for one value; empty where it is missing."""
    if not math.isfinite(value):
        return ""
    match column.kind:
        case "category":
            return column.categories[int(value)]
        case "money":
            return f"{value:.2f}"
        case "date":
            return str(np.datetime64(math.floor(value), "D"))
        case "timestamp":
            return moment(value)
        case "timestamptz":
            return f"{moment(value)}+00"
        case "interval":
            return _duration(value)
        case _:
            return _number(value)


def percentage(share: float) -> str:
    """Only none reads 0%, and only all reads 100%. Empty where it is missing."""
    if not math.isfinite(share):
        return ""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def moment(seconds: float) -> str:
    return str(np.datetime64(math.floor(seconds), "s")).replace("T", " ")


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def _duration(seconds: float) -> str:
    unit = next((name for name, size in TIME_UNITS.items() if abs(seconds) >= size), "second")
    amount = _number(seconds / TIME_UNITS[unit])
    return f"{amount} {unit}{'' if amount == '1' else 's'}"
