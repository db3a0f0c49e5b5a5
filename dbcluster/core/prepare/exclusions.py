"""Which rows are left out, and why."""

import math
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.columns import Column, keep_columns
from dbcluster.core.data.findings import Caution
from dbcluster.errors import InputError, UnfitRowsError
from dbcluster.options import Missing
from dbcluster.runtime.rowwise import map_rows, per_row
from dbcluster.runtime.spill import allocate

_KEPT = 0


class Exclusions:
    """Grows as preparation goes on. A row keeps the first reason that it is given."""

    def __init__(
        self, n_rows: int, key_of: Callable[[int], str] = str, needs_most: bool = True
    ) -> None:
        """A fit `needs_most` of the rows, while a scoring labels those that it can."""
        self._needs_most = needs_most
        self.reasons: list[str] = []
        self._codes = allocate(n_rows, np.int16)  # else a position in `reasons`, from 1
        self._key_of = key_of

    @property
    def kept(self) -> Bools:
        return self._codes == _KEPT

    def rows_and_reasons(self) -> tuple[Ints, Ints]:
        """The excluded rows, each with a position in `reasons`."""
        rows = np.flatnonzero(~self.kept)
        return rows, self._codes[rows] - 1

    def keep(self, columns: Sequence[Column]) -> list[Column]:
        return keep_columns(columns, self.kept) if self.reasons else list(columns)

    def add(self, excluded: Bools, reason: str) -> None:
        self._mark(excluded, reason)
        self._require_most(f"{reason}. Fix those rows, or use a view without them.")

    def add_among_kept(self, excluded: Bools, reason: str) -> None:
        among_all = self.kept
        among_all[among_all] = excluded
        self.add(among_all, reason)

    def add_missing(
        self, columns: Sequence[Column], policy: Missing, weighs: Sequence[bool]
    ) -> None:
        """`weighs` tells which of the columns count in a distance."""
        if policy == "impute" or not columns:
            return
        if policy == "auto":
            counted = list(compress(columns, weighs)) or columns
            # Of one or two features, most are all, and the reason can name the one that is missing.
            if len(counted) > 2:
                self._add_mostly_missing(counted)
                return
            columns = counted
        if policy == "pairwise":
            empty = np.ones(len(self._codes), np.bool_)
            for column in columns:
                empty &= missing_rows(column.values)
            self.add(empty, "every feature is missing")
            return

        counts = {}
        for column in columns:
            missing = missing_rows(column.values)
            counts[column.name] = np.count_nonzero(missing)
            if policy == "error" and counts[column.name]:
                raise InputError(
                    f'"{column.name}" is NULL, NaN or infinite in {counts[column.name]:,} of the '
                    f"rows, first at key {self._key_of(int(missing.argmax()))}. Fill it in, or fit "
                    'with the option "missing" set to "skip" or "impute".'
                )
            code = ', or a code for "no value"' if column.codes else ""
            self._mark(missing, f'"{column.name}" is missing (NULL, NaN or infinite{code})')
        worst = max(counts, key=counts.__getitem__)
        self._require_most(
            f'"{worst}" is missing in {counts[worst]:,}. Fill it in, or fit without that column '
            'or with the option "missing" set to "impute".'
        )

    def _add_mostly_missing(self, columns: Sequence[Column]) -> None:
        def has_too_little(*chunks: Floats) -> Bools:
            n_missing = np.zeros(len(chunks[0]), np.int16)
            for chunk in chunks:
                n_missing += _lacks_a_value(chunk)
            return 2 * n_missing >= len(chunks)

        size = 2**19 // max(column.width for column in columns)
        self.add(
            per_row(has_too_little, *(each.values for each in columns), dtype=np.bool_, size=size),
            "half or more of the features are missing",
        )

    def cautions(self) -> tuple[Caution, ...]:
        if not self.reasons:
            return ()
        counts = np.bincount(self._codes[~self.kept])[1:]
        because = "most because" if np.count_nonzero(counts) > 1 else "because"
        message = (
            f"{counts.sum():,} of {len(self._codes):,} rows were left out, {because} "
            f"{self.reasons[counts.argmax()]}. See dbcluster.excluded_rows."
        )
        return (Caution("excluded_rows", message),)

    def _mark(self, excluded: Bools, reason: str) -> None:
        if np.count_nonzero(excluded):
            self.reasons.append(reason)
            self._codes[excluded & self.kept] = len(self.reasons)

    def _require_most(self, cause_and_remedy: str) -> None:
        n_rows, n_excluded = len(self._codes), np.count_nonzero(self._codes)
        if self._needs_most and 2 * n_excluded > n_rows:
            raise UnfitRowsError(
                f"over half of the rows ({n_excluded:,} of {n_rows:,}) would be left out: "
                + cause_and_remedy
            )


def has_missing(values: Floats) -> bool:
    def in_chunk(chunk: Floats) -> bool:
        return bool(np.count_nonzero(np.isfinite(chunk)) < chunk.size)

    return any(map_rows(in_chunk, values, size=_chunk_rows(values)))


def missing_rows(values: Floats) -> Bools:
    return per_row(_lacks_a_value, values, dtype=np.bool_, size=_chunk_rows(values))


def _chunk_rows(values: Floats) -> int:
    return 2**19 // max(1, math.prod(values.shape[1:]))


def _lacks_a_value(chunk: Floats) -> Bools:
    finite = np.isfinite(chunk)
    return np.logical_not(finite if chunk.ndim == 1 else finite.all(axis=1))
