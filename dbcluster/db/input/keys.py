"""The keys of a job's rows, and their order."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbcluster.db.input.wire import MalformedInputError
from dbcluster.runtime.rowwise import keep_rows, per_row

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Keys:
    """Integers, or else UTF-8 text. Decimals sort by value, and other text by its bytes."""

    kind: str
    values: NDArray[Any]

    def __len__(self) -> int:
        return len(self.values)

    def text(self, row: int) -> str:
        return str(self.values[row]) if self.kind == "int" else self.values[row].decode()

    def take(self, rows: Any) -> "Keys":
        return Keys(self.kind, self.values[rows])

    def as_bytes(self) -> NDArray[np.bytes_]:
        return self.values.astype("S20") if self.kind == "int" else self.values

    def find(self, key: int | str) -> int | None:
        wanted: Any = str(key).lower() if self.kind == "uuid" else str(key)
        if self.kind != "int":
            wanted = wanted.encode()
        elif wanted.removeprefix("-").isdecimal():
            wanted = int(wanted)
        else:
            return None
        matches = self.values == wanted
        return int(matches.argmax()) if matches.any() else None

    def sortable(self) -> NDArray[Any]:
        """Values that numpy puts in the keys' order."""
        return _sortable_decimals(self.values) if self.kind == "decimal" else self.values

    def order(self) -> Ints | None:
        """The rows in ascending order; None if they are in it already, with no repeat."""
        values = self.sortable()
        # The first rows mostly settle it, which spares comparing all of a column of texts.
        if all((some[1:] > some[:-1]).all() for some in (values[:100], values)):
            return None
        return _argsort_bytes(values) if values.dtype.kind == "S" else np.argsort(values)


def _sortable_decimals(texts: NDArray[np.bytes_]) -> NDArray[np.bytes_]:
    """The nearest float, in bytes that sort as it does, then the text to settle ties."""
    try:
        with np.errstate(over="ignore"):
            bits = texts.astype(np.float64).view(np.int64)
    except ValueError:
        raise MalformedInputError("a numeric key is no number") from None
    heads = np.where(bits < 0, ~bits, bits | np.int64(-(2**63))).astype(">i8")
    joined = np.hstack([each[:, None].view(np.uint8) for each in (heads, texts)])
    return joined.view(f"S{joined.shape[1]}")[:, 0]


def _argsort_bytes(texts: NDArray[np.bytes_]) -> Ints:
    """numpy sorts integers far faster than text, so eight telling bytes go first."""
    numbers = _leading_numbers(texts, _shared_length(texts))
    order = np.argsort(numbers)
    same = np.diff(numbers[order]) == 0
    tied = np.append(same, False) | np.insert(same, 0, False)
    order[tied] = order[tied][np.argsort(texts[order[tied]], kind="stable")]
    return order


def keys_at_ranks(pool: NDArray[Any], ranks: list[int], extremes: NDArray[Any]) -> NDArray[Any]:
    """`np.sort(pool)[ranks]`, in place or spilled. `extremes` holds the least and the greatest."""
    if pool.dtype.kind == "S":
        # As in _argsort_bytes: only the texts that tie with a wanted one are compared in full.
        number = partial(_leading_numbers, start=_shared_length(extremes))
        numbers = per_row(number, pool, dtype=np.uint64)
        numbers.sort()
        wanted, distinct = numbers[ranks], np.unique(numbers[ranks])
        n_tied = np.searchsorted(numbers, distinct, "right") - np.searchsorted(numbers, distinct)
        tied_before = (np.cumsum(n_tied) - n_tied)[np.searchsorted(distinct, wanted)]
        ranks = (ranks - np.searchsorted(numbers, wanted) + tied_before).tolist()
        is_tied = per_row(lambda some: np.isin(number(some), distinct), pool, dtype=np.bool_)
        pool = keep_rows(pool, is_tied)
    pool.partition(ranks)
    return pool[ranks]


def _shared_length(texts: NDArray[np.bytes_]) -> int:
    """Of the start that all the texts have in common."""
    rows = texts[:, None].view(np.uint8)
    return next((at for at in range(rows.shape[1]) if (rows[:, at] != rows[0, at]).any()), 0)


def _leading_numbers(texts: NDArray[np.bytes_], start: int) -> NDArray[np.uint64]:
    """Eight bytes from `start`, as numbers that sort as they do."""
    if texts.itemsize < start + 8:
        texts = texts.astype(f"S{start + 8}")
    return texts[:, None].view(np.uint8)[:, start : start + 8].view(">u8")[:, 0].astype(np.uint64)
