"""A quick look at each column, from which the automatic choices are made.

Apart from the least and greatest value, it rests on a bounded sample, so that deciding takes no
longer on a billion rows than on ten thousand.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.columns import Column
from dbcluster.core.data.numbers import are_whole
from dbcluster.core.data.sampling import generator
from dbcluster.core.data.weights import NO_WEIGHTS, sample_copies
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.moments import is_constant
from dbcluster.core.prepare.steps import as_rows
from dbcluster.runtime.rowwise import map_rows
from dbcluster.runtime.threads import map_items

Item = TypeVar("Item")
Result = TypeVar("Result")

# With fewer values than this, how they are spread says little, and they are taken as they are.
ENOUGH_VALUES = 30

_SAMPLE_ROWS = 10_000
_SAMPLE_VALUES = 4_000_000  # which wide vectors reach with fewer rows


@dataclass(frozen=True)
class Survey:
    column: Column
    rows: Ints  # of the sample; the same for every column of a table

    @property
    def is_whole(self) -> bool:
        """Whether the sample is the column itself."""
        return self.sample is self.column

    @cached_property
    def sample(self) -> Column:
        return self.column.sample(self.rows)

    @cached_property
    def is_missing(self) -> Bools:
        """For each row of the sample."""
        return missing_rows(self.sample.values)

    @cached_property
    def ascending(self) -> Floats:
        """The values that the sample has. Not for a vector."""
        values = self.sample.values[np.isfinite(self.sample.values)]
        values.sort()
        return values

    @cached_property
    def distinct(self) -> Floats:
        is_first = np.ones(len(self.ascending), np.bool_)
        is_first[1:] = self.ascending[1:] > self.ascending[:-1]
        return self.ascending[is_first]

    @cached_property
    def extremes(self) -> Floats:
        """The least and the greatest value of all rows, by element. NaN where there is none."""
        if self.is_whole and self.column.kind != "vector" and len(self.ascending):
            return np.array([self.ascending[:1], self.ascending[-1:]])

        def of_chunk(chunk: Floats) -> Floats:
            rows = as_rows(chunk)
            return np.stack([np.fmin.reduce(rows), np.fmax.reduce(rows)])

        size = max(2048, 2**18 // max(self.column.width, 1))
        found = np.concatenate(map_rows(of_chunk, self.column.values, size=size))
        return np.stack([np.fmin.reduce(found), np.fmax.reduce(found)])

    @property
    def is_empty(self) -> bool:
        return bool(self.is_missing.all() and np.isnan(self.extremes).all())

    @cached_property
    def is_constant(self) -> bool:
        """An empty column is constant too. The first rows usually settle it."""
        if not self.is_whole or self.column.kind == "vector":
            some = as_rows(self.sample.values[:100])
            if not is_constant(np.fmin.reduce(some), np.fmax.reduce(some)):
                return False
        return is_constant(self.extremes[0], self.extremes[1])

    @cached_property
    def has_whole_numbers(self) -> bool:
        return self.column.kind == "number" and are_whole(self.ascending)


def survey_columns(columns: Sequence[Column], weights: Floats = NO_WEIGHTS) -> list[Survey]:
    """With `weights`, the sample is of the rows' copies."""
    if not columns:
        return []
    size = min(_SAMPLE_ROWS, max(1000, _SAMPLE_VALUES // max(1, *(each.width for each in columns))))
    rows = sample_copies(len(columns[0].values), weights, size, generator(0))
    return [Survey(column, rows) for column in columns]


def map_columns(work: Callable[[Item], Result], items: Sequence[Item], n_rows: int) -> list[Result]:
    """`work` for each column, in parallel only where that pays: threads slow short numpy calls."""
    return map_items(work, items) if n_rows > 20_000 else [work(item) for item in items]
