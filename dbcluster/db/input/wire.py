"""Reads PostgreSQL's binary arrays into numpy. A submitter can forge them, so none is trusted."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbcluster.errors import InputError
from dbcluster.runtime.jit import inline, kernel

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]

# One long value among many NULLs is small as stored, but not once each row has room for it.
_MAX_PADDED_BYTES = 2**30


class MalformedInputError(InputError):
    def __init__(self, detail: str) -> None:
        super().__init__(f"the job's snapshot is malformed ({detail}). Submit the job again.")


@dataclass(frozen=True)
class Cells:
    """Values of varying length inside one buffer. A length of -1 is NULL."""

    buffer: Bytes
    starts: Ints
    lengths: Ints

    def column(self, index: int) -> "Cells":
        return Cells(self.buffer, self.starts[:, index].copy(), self.lengths[:, index].copy())

    def longest(self) -> bytes:
        row = self.lengths.argmax()
        return self.buffer[self.starts[row] :][: max(self.lengths[row], 0)].tobytes()

    def padded(self) -> Bytes:
        """A row of bytes for each value, filled up with zeros."""
        shape = len(self.starts), max(1, int(self.lengths.max(initial=0)))
        if math.prod(shape) > _MAX_PADDED_BYTES:
            raise InputError(
                f"the source has a value of {shape[1]} bytes, too long to hold for each of its "
                "rows. Use a view that shortens it."
            )
        out = np.zeros(shape, np.uint8)
        _gather(self.buffer, self.starts, self.lengths, out)
        return out

    def texts(self) -> NDArray[np.bytes_]:
        padded = self.padded()
        return padded.view(f"S{padded.shape[1]}")[:, 0]

    def encoded(self) -> tuple[NDArray[np.int32], "Cells"]:
        """Each value's place among the distinct ones, or -1 for NULL; and those."""
        codes, firsts = _number_values(self.buffer, self.starts, self.lengths)
        return codes, Cells(self.buffer, self.starts[firsts], self.lengths[firsts])


def has_nulls(data: bytes) -> bool:
    return data[4:8] != bytes(4)


def fixed_array(data: bytes | None, dtype: str, n_dimensions: int) -> NDArray[Any]:
    """A view, in big-endian `dtype`, of an array that has no NULL."""
    shape, body = _open(data, n_dimensions)
    element = np.dtype([("length", ">i4"), ("value", dtype)])
    if len(body) != math.prod(shape) * element.itemsize:
        raise MalformedInputError("an array has the wrong size")
    return body.view(element).reshape(shape)["value"]


def cell_array(data: bytes | None) -> Cells:
    """A two-dimensional array of text or bytea."""
    shape, body = _open(data, 2)
    if 4 * math.prod(shape) > len(body):
        raise MalformedInputError("an array has the wrong size")
    starts, lengths = np.empty(shape, np.int64), np.empty(shape, np.int64)
    if _find_cells(body, starts.reshape(-1), lengths.reshape(-1)) != len(body):
        raise MalformedInputError("an array has the wrong size")
    return Cells(body, starts, lengths)


def _open(data: bytes | None, n_dimensions: int) -> tuple[tuple[int, ...], Bytes]:
    header = struct.Struct(">i8x" + "i4x" * n_dimensions)
    if data is None or len(data) < header.size:
        raise MalformedInputError("an array is missing")
    found, *shape = header.unpack_from(data)
    if found != n_dimensions or min(shape) < 1:
        raise MalformedInputError("an array has the wrong shape")
    return tuple(shape), np.frombuffer(data, np.uint8, offset=header.size)


@kernel
def _find_cells(body: Bytes, starts: Ints, lengths: Ints) -> int:
    """Where the last cell ends, or -1 if the body ends first."""
    at = 0
    for cell in range(len(starts)):
        if at + 4 > len(body):
            return -1
        length = 0
        for byte in range(4):
            length = length * 256 + np.int64(body[at + byte])  # type: ignore[assignment]
        starts[cell] = at + 4
        lengths[cell] = -1 if length == 0xFFFFFFFF else length
        at += 4 + max(lengths[cell], 0)
    return at


@kernel
def _gather(buffer: Bytes, starts: Ints, lengths: Ints, out: Bytes) -> None:
    for row in range(len(starts)):
        source, target = buffer[starts[row] :], out[row]
        for byte in range(lengths[row]):
            target[byte] = source[byte]


@kernel
def _number_values(buffer: Bytes, starts: Ints, lengths: Ints) -> tuple[NDArray[np.int32], Ints]:
    """By an open-addressing table of FNV-1a hashes. Gives each code's first row too."""
    codes, firsts = np.full(len(starts), -1, np.int32), np.empty(len(starts), np.int64)
    table, n_codes = np.full(2 * len(starts) + 1, -1, np.int32), 0
    for row in range(len(starts)):
        if lengths[row] < 0:
            continue
        digest = np.uint32(2166136261)
        for at in range(starts[row], starts[row] + lengths[row]):
            digest = np.uint32((digest ^ buffer[at]) * np.uint32(16777619))
        slot = np.int64(digest) % len(table)
        while table[slot] >= 0 and _differ(buffer, starts, lengths, row, firsts[table[slot]]):
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot], firsts[n_codes] = n_codes, row
            n_codes += 1
        codes[row] = table[slot]
    return codes, firsts[:n_codes]


@inline
def _differ(buffer: Bytes, starts: Ints, lengths: Ints, row: int, other: int) -> bool:
    differ = lengths[row] != lengths[other]
    for byte in range(0 if differ else lengths[row]):
        differ |= buffer[starts[row] + byte] != buffer[starts[other] + byte]
    return differ
