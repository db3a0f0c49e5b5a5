"""Reads PostgreSQL's binary arrays into numpy. A submitter can forge them, so none is trusted."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbcluster.errors import InputError
from dbcluster.runtime.jit import kernel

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


def has_nulls(data: bytes) -> bool:
    return data[4:8] != bytes(4)


def fixed_array(data: bytes | None, dtype: str, n_dimensions: int) -> NDArray[Any]:
    """A view, in big-endian `dtype`, of an array that has no NULL."""
    shape, body = _open(data, n_dimensions)
    element = np.dtype([("length", ">i4"), ("value", dtype)])
    if len(body) != math.prod(shape) * element.itemsize:
        raise MalformedInputError("an array has the wrong size")
    return body.view(element)["value"].reshape(shape)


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
