"""The source's columns, in their original units."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from dbcluster.core.data.arrays import Bools, Floats, Ints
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


@dataclass(frozen=True)
class Column:
    """One value per row. NULL is NaN; the source's own NaN and infinities stay as they are."""

    name: str
    kind: Kind
    values: Floats
    categories: tuple[str, ...] = ()  # sorted

    @property
    def width(self) -> int:
        return math.prod(self.values.shape[1:])

    def take(self, rows: Ints | Bools) -> "Column":
        return replace(self, values=self.values[rows])

    def keep(self, mask: Bools) -> "Column":
        return replace(self, values=keep_rows(self.values, mask))
