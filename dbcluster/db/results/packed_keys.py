"""Keys as rows of bytes that sort as the keys do, and a search among them."""

import numpy as np
from numpy.typing import NDArray

from dbcluster.db.input.keys import Keys
from dbcluster.runtime.jit import inline, kernel
from dbcluster.runtime.rowwise import per_row

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Packed = NDArray[np.bytes_]  # all of one width, filled up with zeros

_SIGN_BIT = np.int64(-(2**63))
_NEARBY_PROBES = 4
# Where each byte's two digits start, around the hyphens.
_UUID_DIGITS = np.array([0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34])


class PackedKeys:
    """A job's keys in the form that the table `key_blocks` has."""

    def __init__(self, keys: Keys) -> None:
        self.kind = "text" if keys.kind == "decimal" else keys.kind
        self._keys = keys
        self.values: Packed = keys.values
        if keys.kind == "int":
            self.values = per_row(_pack_ints, keys.values, dtype="S8")
        elif keys.kind == "uuid":
            self.values = per_row(_pack_uuids, keys.values, dtype="S16")
        # Rows are in the order of their keys, which for decimals is not that of their bytes.
        self._order = Keys("text", self.values).order() if keys.kind == "decimal" else None

    def __len__(self) -> int:
        return len(self.values)

    def column(self, rows: Ints) -> dict[str, NDArray[np.generic]]:
        """These rows' keys, for the table `keys`."""
        values = self.values[rows].view("V16") if self.kind == "uuid" else self._keys.values[rows]
        return {f"key_{self.kind}": values}

    def find(self, wanted: Packed, is_wanted: NDArray[np.bool_]) -> Ints:
        """The row of each wanted key, or -1."""
        if wanted.itemsize > self.values.itemsize:
            is_wanted = is_wanted & ~_as_matrix(wanted)[:, self.values.itemsize :].any(axis=1)
        wanted = wanted.astype(self.values.dtype, copy=False)
        order = np.empty(0, np.int64) if self._order is None else self._order
        return _search(_as_matrix(self.values), order, _as_matrix(wanted), is_wanted)


def unpack_keys(kind: str, packed: Packed) -> Ints | Packed:
    """The reverse of `PackedKeys`: the values of `Keys` of that kind."""
    if kind == "int":
        return packed.view(">i8").astype(np.int64) ^ _SIGN_BIT
    if kind == "uuid":
        digits = np.frombuffer(packed.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
        texts = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
        return np.ascontiguousarray(texts).view("S36")[:, 0]
    return packed


def _as_matrix(keys: Packed) -> Bytes:
    return np.ascontiguousarray(keys).view(np.uint8).reshape(len(keys), keys.itemsize)


def _pack_ints(keys: Ints) -> Packed:
    return (keys ^ _SIGN_BIT).astype(">i8").view("S8")


def _pack_uuids(keys: Packed) -> Packed:
    return _decode_uuids(_as_matrix(keys)).view("S16")[:, 0]


@kernel
def _decode_uuids(texts: Bytes) -> Bytes:
    out = np.empty((len(texts), 16), np.uint8)
    for row in range(len(texts)):
        for byte in range(16):
            high, low = texts[row, _UUID_DIGITS[byte]], texts[row, _UUID_DIGITS[byte] + 1]
            # A letter has bit 6 set, and its low four bits are its value less 9.
            out[row, byte] = ((high & 15) + 9 * (high >> 6)) << 4 | ((low & 15) + 9 * (low >> 6))
    return out


@kernel
def _search(keys: Bytes, order: Ints, wanted: Bytes, is_wanted: NDArray[np.bool_]) -> Ints:
    """Binary search that first looks just past the last key found, as `wanted` is mostly sorted.

    `order` sorts the keys, and is empty if they are sorted already.
    """
    rows, guess = np.full(len(wanted), -1, np.int64), 0
    for item in range(len(wanted)):
        low, high, n_probes = 0, len(keys) if is_wanted[item] else 0, 0
        while low < high:
            at = min(max(guess, low), high - 1) if n_probes < _NEARBY_PROBES else (low + high) // 2
            row = order[at] if len(order) else at
            sign = _compare(keys, row, wanted, item)
            if sign == 0:
                rows[item], guess = row, at + 1
                break
            low, high = (at + 1, high) if sign < 0 else (low, at)
            n_probes += 1
    return rows


@inline
def _compare(keys: Bytes, row: int, others: Bytes, other: int) -> int:
    sign = 0
    for byte in range(keys.shape[1]):
        sign = np.int64(keys[row, byte]) - np.int64(others[other, byte])  # type: ignore[assignment]
        if sign:
            break
    return sign
