"""The source's columns, in their original units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.weights import NO_WEIGHTS, keep_weights, take_weights
from dbcluster.runtime.rowwise import keep_rows

Kind = Literal[
    "number",
    "money",
    "boolean",  # 0 or 1
    "date",  # days since 1970
    "timestamp",  # seconds since 1970
    "timestamptz",  # seconds since 1970, UTC
    "interval",  # seconds
    "category",  # a position in `categories`
    "vector",  # one row of `values` per source row, perhaps in float32
]

# A NULL number is read as this NaN, to tell it from a NaN of the source's own.
NULL_BITS = 0x7FF8_0000_0000_0001


@dataclass(frozen=True)
class Column:
    """One value per row. NULL is NaN; the source's own NaN and infinities stay as they are."""

    name: str
    kind: Kind
    values: Floats
    categories: tuple[str, ...] = ()  # sorted
    needs_cast: bool = True  # whether its SQL type may compare otherwise than the values read
    expression: str | None = None  # the SQL for its values, if that is not just its name
    is_single: bool = False  # whether the source holds it in single precision
    codes: tuple[float, ...] = ()  # the source's codes for "no value", which are NaN here
    # Where a category is spelled otherwise in the source, all of its spellings. "" is missing.
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    weights: Floats = field(default_factory=lambda: NO_WEIGHTS)  # of the rows

    @property
    def width(self) -> int:
        return math.prod(self.values.shape[1:])

    def take(self, rows: Ints | Bools) -> "Column":
        return replace(self, values=self.values[rows], weights=take_weights(self.weights, rows))

    def sample(self, rows: Ints) -> "Column":
        """As `take`, of rows from `sample_copies`. Where they are all rows, it may be itself."""
        is_whole = len(rows) == len(self.values) and not len(self.weights)
        is_here = isinstance(self.values, np.ndarray)  # and not sharded
        return self if is_whole and is_here else self.take(rows)

    def keep(self, mask: Bools) -> "Column":
        return keep_columns([self], mask)[0]


def keep_columns(columns: Sequence[Column], mask: Bools) -> list[Column]:
    """Of one table, so they share their weights."""
    weights = keep_weights(columns[0].weights, mask) if columns else NO_WEIGHTS
    return [replace(each, values=keep_rows(each.values, mask), weights=weights) for each in columns]
