"""Writes result tables with COPY."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import Copy, sql
from sqlalchemy import Connection

from dbcluster.db.connect import driver
from dbcluster.runtime.jit import kernel

# A small table, of any values that psycopg can write.
Rows = Sequence[Mapping[str, Any]]
# A large one. The dtypes are the columns' types: bytes for text, V16 for uuid, and two dimensions
# for float8[]. NaN and masked entries are NULL.
Columns = Mapping[str, NDArray[Any]]

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_FLOAT8_OID = 701
_BATCH_BYTES = 1 << 20


def write_table(connection: Connection, table: str, run_id: int, content: Rows | Columns) -> None:
    if not content:
        return
    names = content if isinstance(content, Mapping) else content[0]
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT {})").format(
        sql.Identifier("dbcluster_private", table),
        sql.SQL(", ").join(map(sql.Identifier, ["run_id", *names])),
        sql.SQL("BINARY" if isinstance(content, Mapping) else "TEXT"),
    )
    with driver(connection).cursor().copy(statement) as copy:
        if isinstance(content, Mapping):
            columns = list(content.values())
            write_binary(copy, [np.broadcast_to(np.int64(run_id), len(columns[0])), *columns])
        else:
            for row in content:
                copy.write_row((run_id, *row.values()))


def write_binary(copy: Copy, columns: Sequence[NDArray[Any]]) -> None:
    copy.write(_HEADER)
    size = max(1, _BATCH_BYTES // sum(column[:1].nbytes + 4 for column in columns))
    for start in range(0, len(columns[0]), size):
        copy.write(encode_rows([column[start : start + size] for column in columns]).data)
    copy.write(_TRAILER)


def text_column(texts: Sequence[str | None]) -> NDArray[np.bytes_]:
    encoded = np.array([(text or "").encode() for text in texts], dtype=np.bytes_)
    return np.ma.masked_array(encoded, [text is None for text in texts])


def encode_rows(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint8]:
    fields = [_encode(column) for column in columns]
    sizes = 2 + np.sum([4 + np.maximum(lengths, 0) for _, lengths in fields], axis=0)
    cursors = np.cumsum(sizes) - sizes
    out = np.empty(sizes.sum(), np.uint8)
    out[cursors], out[cursors + 1] = divmod(len(fields), 256)
    cursors += 2
    for data, lengths in fields:
        _append_field(data, lengths, cursors, out)
    return out


def _encode(column: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """A row of bytes for each value, and how many of them count; -1 for NULL."""
    values, nulls = np.ma.getdata(column), np.ma.getmask(column)
    if values.ndim == 2:
        values, nulls = _as_arrays(values), np.ma.nomask
    elif values.dtype.kind == "f":
        nulls = nulls | ~np.isfinite(values)
    wire = values.astype(values.dtype.newbyteorder(">"), order="C")
    lengths = (
        np.strings.str_len(wire) if wire.dtype.kind == "S" else np.full(len(wire), wire.itemsize)
    )
    return wire.view(np.uint8).reshape(len(wire), -1), np.where(nulls, -1, lengths)


def _as_arrays(matrix: NDArray[np.float64]) -> NDArray[np.void]:
    element = [("length", ">i4"), ("value", ">f8")]
    n_rows, width = matrix.shape
    arrays = np.empty(n_rows, [("header", ">i4", (5,)), ("elements", element, (width,))])
    arrays["header"] = 1, 0, _FLOAT8_OID, width, 1  # dimensions, NULLs, type, length, first index
    arrays["elements"]["length"], arrays["elements"]["value"] = 8, matrix
    return arrays.view(f"V{arrays.itemsize}")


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
            out[at + np.uint64(4 + byte)] = data[row, byte]
        cursors[row] += 4 + max(length, 0)
