"""Writes result tables with COPY."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import Copy, sql
from sqlalchemy import Connection

from dbcluster.db.connect import driver
from dbcluster.runtime.jit import kernel

# A small table, of any values that psycopg can write.
Rows = Sequence[Mapping[str, Any]]
# A large one. The dtypes are the columns' types: bytes for text, void for any other type's binary
# form, two dimensions for an array, and objects for arrays of floats that differ in length. Masked
# entries are NULL, and so is NaN outside an array.
Columns = Mapping[str, NDArray[Any]]

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_TYPE_OIDS = {"float64": 701, "float32": 700, "int32": 23}
_BATCH_BYTES = 1 << 20
_JSON = json.JSONEncoder(ensure_ascii=False)  # a SQL_ASCII database refuses escapes


def write_table(connection: Connection, table: str, run_id: int, content: Rows | Columns) -> None:
    if not content:
        return
    if isinstance(content, Mapping):
        n_rows = len(next(iter(content.values())))
        run_ids = np.broadcast_to(np.int64(run_id), n_rows)
        write_columns(connection, table, {"run_id": run_ids, **content})
        return
    with _copy(connection, table, ["run_id", *content[0]], "TEXT") as copy:
        for row in content:
            values = [array_text(each) if type(each) is list else each for each in row.values()]
            copy.write_row([run_id, *values])


def array_text(value: Any) -> str:
    """An array or its element, as PostgreSQL reads it. psycopg takes several times as long."""
    if isinstance(value, list):
        elements = [repr(each) if type(each) is float else array_text(each) for each in value]
        return "{" + ",".join(elements) + "}"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return "NULL" if value is None else str(value)


def write_columns(connection: Connection, table: str, columns: Columns) -> None:
    write_batches(connection, table, iter([columns]))


def write_batches(connection: Connection, table: str, batches: Iterator[Columns]) -> None:
    """In one COPY, so that the server stores a batch while the next is made."""
    if first := next(batches, None):
        with _copy(connection, table, list(first), "BINARY") as copy:
            write_binary(copy, list(first.values()), (list(each.values()) for each in batches))


def write_binary(
    copy: Copy, columns: Sequence[NDArray[Any]], more: Iterable[Sequence[NDArray[Any]]] = ()
) -> None:
    copy.write(_HEADER)
    for batch in chain([columns], more):
        size = max(1, _BATCH_BYTES // sum(_row_bytes(column) + 4 for column in batch))
        for start in range(0, len(batch[0]), size):
            copy.write(encode_rows([column[start : start + size] for column in batch]).data)
    copy.write(_TRAILER)


def _row_bytes(column: NDArray[Any]) -> int:
    return 8 * max(map(len, column), default=0) if column.dtype.kind == "O" else column[:1].nbytes


def _copy(
    connection: Connection, table: str, names: list[str], form: str
) -> AbstractContextManager[Copy]:
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT {})").format(
        sql.Identifier("dbcluster_private", table),
        sql.SQL(", ").join(map(sql.Identifier, names)),
        sql.SQL(form),
    )
    return driver(connection).cursor().copy(statement)


def bit_column(bits: NDArray[np.bool_]) -> NDArray[np.void]:
    """A bit string for each row of `bits`."""
    packed = np.packbits(bits, axis=1)
    strings = np.empty(len(bits), [("length", ">i4"), ("bits", "u1", packed.shape[1:])])
    strings["length"], strings["bits"] = bits.shape[1], packed
    return strings.view(f"V{strings.itemsize}")


def read_bits(sent: Sequence[bytes]) -> NDArray[np.bool_]:
    """The reverse, from what varbit_send() gives for bit strings of one length in whole bytes."""
    strings = np.frombuffer(b"".join(sent), np.uint8).reshape(len(sent), -1)
    return np.unpackbits(strings[:, 4:], axis=1).view(np.bool_)


def json_text(value: Any) -> str:
    return _JSON.encode(value)


def with_json(row: Mapping[str, Any]) -> dict[str, Any]:
    """The row with its dictionaries as JSON text."""
    return {name: json_text(v) if isinstance(v, dict) else v for name, v in row.items()}


def text_column(texts: Sequence[str | None]) -> NDArray[np.bytes_]:
    encoded = np.array([(text or "").encode() for text in texts], dtype=np.bytes_)
    if None not in texts:
        return encoded
    return np.ma.masked_array(encoded, [text is None for text in texts])


def encode_rows(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint8]:
    if all(map(_has_fixed_width, columns)):
        return _encode_fixed_rows(columns)
    fields = [_encode(column) for column in columns]
    sizes = 2 + np.sum([4 + np.maximum(lengths, 0) for _, lengths in fields], axis=0)
    cursors = np.cumsum(sizes) - sizes
    out = np.empty(sizes.sum(), np.uint8)
    out[cursors], out[cursors + 1] = divmod(len(fields), 256)
    cursors += 2
    for data, lengths in fields:
        _append_field(data, lengths, cursors, out)
    return out


def _has_fixed_width(column: NDArray[Any]) -> bool:
    return column.ndim == 1 and column.dtype.kind in "iV" and not np.ma.isMaskedArray(column)


def _encode_fixed_rows(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint8]:
    """Every row has the same layout, so numpy can fill in a field for all of them at once."""
    fields = [
        (str(place), [("length", ">i4"), ("value", column.dtype.newbyteorder(">"))])
        for place, column in enumerate(columns)
    ]
    rows = np.empty(len(columns[0]), [("n_fields", ">i2"), *fields])
    rows["n_fields"] = len(columns)
    for place, column in enumerate(columns):
        rows[str(place)]["length"], rows[str(place)]["value"] = column.itemsize, column
    return rows.view(np.uint8)


def _encode(column: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """A row of bytes for each value, and how many of them count; -1 for NULL."""
    values, nulls = np.ma.getdata(column), np.ma.getmask(column)
    if values.ndim == 2:
        return _encode_arrays(values, np.ma.getmaskarray(column))
    if values.dtype.kind == "O":
        return _encode_uneven_arrays(values)
    if values.dtype.kind == "f":
        nulls = nulls | ~np.isfinite(values)
    wire = values.astype(values.dtype.newbyteorder(">"), order="C")
    lengths = (
        np.strings.str_len(wire) if wire.dtype.kind == "S" else np.full(len(wire), wire.itemsize)
    )
    return wire.view(np.uint8).reshape(len(wire), -1), np.where(nulls, -1, lengths)


def _encode_arrays(
    matrix: NDArray[Any], nulls: NDArray[np.bool_]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """An array that has only NULL elements is NULL itself."""
    n_rows, width = matrix.shape
    # Dimensions, a flag that the server ignores, the type, the length and the first index.
    header = np.array([1, 0, _TYPE_OIDS[matrix.dtype.name], width, 1], ">i4").view(np.uint32)
    words = matrix.astype(matrix.dtype.newbyteorder(">"), order="C").view(np.uint32)
    size = np.array([matrix.itemsize], ">i4").view(np.uint32)[0]
    out = np.empty((n_rows, len(header) + width + words.shape[1]), np.uint32)
    out[:, : len(header)] = header
    elements = words.reshape(n_rows, width, matrix.itemsize // 4)
    n_words = _append_elements(elements, np.ascontiguousarray(nulls), size, len(header), out)
    return out.view(np.uint8), np.where(nulls.all(axis=1), -1, 4 * n_words)


def _encode_uneven_arrays(arrays: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """They are filled up with NULL elements, of four bytes each, which are then cut off."""
    widths = np.array([len(each) for each in arrays])
    is_filling = np.arange(max(widths.max(), 1)) >= widths[:, None]
    matrix = np.zeros(is_filling.shape)
    matrix[~is_filling] = np.concatenate(list(arrays))
    data, lengths = _encode_arrays(matrix, is_filling)
    data.view(">i4")[:, 3] = widths
    return data, np.where(widths > 0, lengths - 4 * is_filling.sum(axis=1), -1)


@kernel
def _append_elements(
    elements: NDArray[np.uint32],
    nulls: NDArray[np.bool_],
    size: np.uint32,
    start: int,
    out: NDArray[np.uint32],
) -> NDArray[np.int64]:
    """Each element's size and then its words, or else -1. Gives where each row of `out` ends."""
    ends = np.empty(len(elements), np.int64)
    for row in range(len(elements)):
        at = start
        for element in range(elements.shape[1]):
            out[row, at] = 0xFFFFFFFF if nulls[row, element] else size
            at += 1
            for word in range(0 if nulls[row, element] else elements.shape[2]):
                out[row, at] = elements[row, element, word]
                at += 1
        ends[row] = at
    return ends


@kernel
def _append_field(
    data: NDArray[np.uint8],
    lengths: NDArray[np.int64],
    cursors: NDArray[np.int64],
    out: NDArray[np.uint8],
) -> None:
    for row in range(len(lengths)):
        at, length = np.uint64(cursors[row]), lengths[row]
        for byte in range(4):
            out[at + np.uint64(byte)] = (length >> (24 - 8 * byte)) & 0xFF
        for byte in range(length):
            out[at + np.uint64(4 + byte)] = data[row, np.uint64(byte)]
        cursors[row] += 4 + max(length, 0)
