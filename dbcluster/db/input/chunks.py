"""Decodes one chunk of a job's input into an array for each column."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from pydantic import BaseModel, model_validator

from dbcluster.db.input.wire import Cells, MalformedInputError, cell_array, fixed_array, has_nulls
from dbcluster.errors import InputError

MAX_TEXT_BYTES = 2000  # an index entry holds little more

_KEY_KINDS = {"int": "keys", "decimal": "texts", "uuid": "texts", "text": "texts"}
_GROUP_KINDS = "int", "number", "text", "padded", "caseless", "timestamp", "timestamptz", "json"
VALUE_KINDS = {
    **dict.fromkeys(
        ["number", "money", "boolean", "date", "timestamp", "timestamptz", "interval"], "numbers"
    ),
    **dict.fromkeys(["array", "vector", "halfvec"], "vectors"),
    "category": "texts",
}
_CHANNELS = {
    "key": _KEY_KINDS,
    "pair": dict.fromkeys(_KEY_KINDS, "texts"),
    "feature": VALUE_KINDS,
    "candidate": VALUE_KINDS,  # with no features named, the worker chooses among these
    "describe": VALUE_KINDS,
    "truth": {"category": "texts"},
    "labels": {"category": "texts"},
    "group": dict.fromkeys(_GROUP_KINDS, "texts"),
    "weight": {"number": "numbers", "money": "numbers"},
}

_HEX_AS_ZERO = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_NIL_UUID = b"00000000-0000-0000-0000-000000000000"
_DECIMAL = re.compile(rb"-?\d+(\.\d+)?(e[-+]\d{1,3})?|-?Infinity|NaN")
_VECTOR = re.compile(rb"[\[{] *-?\d[-+.\deE]*,[-+.,\deE ]*[\]}]")
_INTEGER = re.compile(rb"0|-?[1-9]\d*")


class Slot(BaseModel, frozen=True):
    """One column of the input, as `input_layout` in sql/ describes it."""

    name: str
    role: Literal[
        "key", "pair", "feature", "candidate", "describe", "truth", "labels", "group", "weight"
    ]
    kind: str
    channel: str
    needs_cast: bool = True
    expression: str | None = None
    is_single: bool = False  # real, or an array of it

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if _CHANNELS[self.role].get(self.kind) != self.channel:
            raise ValueError("role, kind and channel do not go together")
        return self


class RawChunk(NamedTuple):
    """Each array as `array_send` gives it."""

    keys: bytes | None
    numbers: bytes | None
    texts: bytes | None
    vectors: bytes | None


class Piece(NamedTuple):
    """A column's rows in one chunk. For categories, `values` are positions in `names`."""

    values: NDArray[Any]
    names: Sequence[bytes] = ()


def decode_chunk(layout: Sequence[Slot], raw: RawChunk) -> list[Piece]:
    pieces: dict[int, Piece] = {}
    for channel, data in raw._asdict().items():
        places = [place for place, slot in enumerate(layout) if slot.channel == channel]
        if places:
            decoded = _decode_channel([layout[place] for place in places], data)
            pieces.update(zip(places, decoded, strict=True))
    if len({len(piece.values) for piece in pieces.values()}) != 1:
        raise MalformedInputError("its columns differ in length")
    return [pieces[place] for place in range(len(layout))]


def _decode_channel(slots: list[Slot], data: bytes | None) -> list[Piece]:
    channel = slots[0].channel
    if channel == "keys":
        if data and has_nulls(data):
            raise _null_key(slots[0])
        return [Piece(fixed_array(data, ">i8", 1).astype(np.int64))] * len(slots)
    if channel == "numbers":
        fours = fixed_array(data, "(4,)>f8", 2)
        _require_columns(fours.shape[1], slots[::4])
        columns = np.ascontiguousarray(fours.transpose(1, 2, 0), np.float64).reshape(-1, len(fours))
        return [Piece(column) for column in columns[: len(slots)]]
    cells = cell_array(data)
    _require_columns(cells.starts.shape[1], slots)
    decode = _decode_texts if channel == "texts" else _decode_vectors
    return [decode(slot, cells.column(index)) for index, slot in enumerate(slots)]


def _require_columns(n_columns: int, slots: list[Slot]) -> None:
    if n_columns != len(slots):
        raise MalformedInputError("it has the wrong number of columns")


def _decode_texts(slot: Slot, cells: Cells) -> Piece:
    nulls = cells.lengths < 0
    if slot.role in ("key", "pair") and nulls.any():
        raise _null_key(slot)
    if slot.role == "feature" and _VECTOR.fullmatch(cells.longest()):
        column = sql.Identifier(slot.name).as_string()
        raise InputError(
            f'"{slot.name}" is a text column that holds vectors. Cast it in a view, with '
            f"translate({column}, '[]', '{{}}')::float8[], or with ::vector."
        )
    if cells.lengths.max() > MAX_TEXT_BYTES:
        raise InputError(
            f'"{slot.name}" has a value of over {MAX_TEXT_BYTES} bytes, the limit for a key or a '
            "category. Use a view that shortens it, with md5() for instance."
        )
    if slot.role == "key":
        _require_kind(slot, keys := cells.texts())
        return Piece(keys)
    codes, distinct = cells.encoded()
    _require_kind(slot, names := distinct.texts())
    return Piece(codes, names.tolist())


def _require_kind(slot: Slot, texts: NDArray[np.bytes_]) -> None:
    """Keys that travel as text are parsed later, so each must read as PostgreSQL writes it."""
    if slot.kind == "uuid":
        fits = texts.tobytes().translate(_HEX_AS_ZERO) == _NIL_UUID * len(texts)
    elif slot.kind == "decimal":
        fits = all(map(_DECIMAL.fullmatch, texts.tolist()))
    elif slot.kind == "int":
        fits = all(_INTEGER.fullmatch(each) and -(2**63) <= int(each) < 2**63 for each in texts)
    else:
        return
    if not fits:
        raise MalformedInputError(f'"{slot.name}" has a value that is no {slot.kind}')


def _decode_vectors(slot: Slot, cells: Cells) -> Piece:
    """Rows by elements, with NaN for a NULL or empty vector; no columns if all of them are."""
    # Before its values, an array has 12 bytes and 8 a dimension; a pgvector value has 4.
    present = cells.lengths > (12 if slot.kind == "array" else 4)
    if not present.any():
        return Piece(np.empty((len(present), 0)))
    header, element = 4, np.dtype([("value", ">f4" if slot.kind == "vector" else ">f2")])
    if slot.kind == "array":
        header = 12 + 8 * int(cells.buffer[cells.starts[present.argmax()] + 3])
        element = np.dtype([("length", ">i4"), ("value", ">f8")])

    shortest, longest = int(cells.lengths[present].min()), int(cells.lengths.max())
    if shortest != longest:
        raise uneven_vectors(slot, *((n - header) // element.itemsize for n in (shortest, longest)))
    if longest <= header or (longest - header) % element.itemsize:
        raise MalformedInputError("a vector has the wrong size")
    values = cells.padded()[:, header:].view(element)["value"]
    values = values.astype(np.float64 if slot.kind == "array" else np.float32)
    values[~present] = np.nan
    return Piece(values)


def uneven_vectors(slot: Slot, shortest: int, longest: int) -> InputError:
    return InputError(
        f'"{slot.name}" holds vectors of different lengths, such as {shortest} and {longest}. '
        "Use a view with those of one length."
    )


def _null_key(slot: Slot) -> InputError:
    return InputError(
        f'key "{slot.name}" is NULL in some rows. Name a unique, non-null column as the key.'
    )
