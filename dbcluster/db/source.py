"""Joins decoded chunks into whole columns, in the order of their keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbcluster.db.chunks import Piece, Slot, uneven_vectors
from dbcluster.errors import InputError
from dbcluster.threads import map_items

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

    def order(self) -> Ints | None:
        """The rows in ascending order; None if they are in it already."""
        values = self.values
        if self.kind == "decimal":
            values = np.array([_as_decimal(text) for text in values.tolist()], dtype=object)
        if (values[1:] > values[:-1]).all():
            return None
        return _argsort_bytes(values) if values.dtype.kind == "S" else np.argsort(values)


@dataclass(frozen=True)
class Field:
    """NULL is NaN. Categories are positions in `names`, which is sorted."""

    slot: Slot
    values: NDArray[np.float64]
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    keys: Keys | None  # None for a table of pairs
    fields: list[Field]

    def with_role(self, role: str) -> list[Field]:
        return [field for field in self.fields if field.slot.role == role]


def assemble(layout: Sequence[Slot], chunks: list[list[Piece]]) -> Source:
    """Empties `chunks` as it goes, so that the rows are not held twice."""
    if not chunks:
        raise InputError("the source has no rows. Check that it is filled.")
    ends = list(accumulate((len(chunk[0].values) for chunk in chunks), initial=0))
    places: list[Any] = [slice(*pair) for pair in pairwise(ends)]
    keys = None
    if layout[0].role == "key":
        keys = Keys(layout[0].kind, np.concatenate([chunk.pop(0).values for chunk in chunks]))
        if (order := keys.order()) is not None:
            keys = keys.take(order)
            _require_unique(keys, layout[0])
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order))
            places = [ranks[place] for place in places]
        layout = layout[1:]

    fields = [
        _empty_field(slot, [chunk[index] for chunk in chunks], ends[-1])
        for index, slot in enumerate(layout)
    ]
    codes = [{name.encode(): code for code, name in enumerate(each.names)} for each in fields]

    def fill(index: int) -> None:
        for field, known, piece in zip(fields, codes, chunks[index], strict=True):
            values = piece.values
            if field.slot.channel == "texts":
                values = np.array([*map(known.__getitem__, piece.names), np.nan])[values]
            field.values[places[index]] = values if values.size else np.nan
        chunks[index].clear()

    map_items(fill, range(len(chunks)))
    return Source(keys, fields)


def _empty_field(slot: Slot, pieces: list[Piece], n_rows: int) -> Field:
    if slot.channel == "vectors":
        widths = {piece.values.shape[1] for piece in pieces} - {0} or {1}
        if len(widths) > 1:
            raise uneven_vectors(slot, min(widths), max(widths))
        return Field(slot, np.empty((n_rows, widths.pop())))
    names = sorted({name for piece in pieces for name in piece.names})
    return Field(slot, np.empty(n_rows), tuple(name.decode() for name in names))


def _require_unique(keys: Keys, slot: Slot) -> None:
    repeats = keys.values[1:] == keys.values[:-1]
    if repeats.any():
        raise InputError(
            f'key "{slot.name}" is repeated: several rows have {keys.text(int(repeats.argmax()))}. '
            "Name a unique, non-null column as the key."
        )


def _as_decimal(text: bytes) -> Decimal:
    number = Decimal(text.decode())
    return Decimal("Infinity") if number.is_nan() else number


def _argsort_bytes(texts: NDArray[np.bytes_]) -> Ints:
    """numpy sorts integers far faster than text, so eight telling bytes go first."""
    rows = texts.view(np.uint8).reshape(len(texts), -1)
    start = next((at for at in range(rows.shape[1]) if (rows[:, at] != rows[0, at]).any()), 0)
    window = rows[:, start : start + 8]
    heads = np.zeros((len(texts), 8), np.uint8)
    heads[:, : window.shape[1]] = window
    numbers = heads.view(">u8")[:, 0].astype(np.uint64)
    order = np.argsort(numbers)
    same = np.diff(numbers[order]) == 0
    tied = np.append(same, False) | np.insert(same, 0, False)
    order[tied] = order[tied][np.argsort(texts[order[tied]], kind="stable")]
    return order
