"""Passes over all rows, written once for arrays in memory, on disk or on other machines.

A pass sees the same chunks in each case, so it adds up the same numbers in the same order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dbcluster.runtime.spill import allocate, trim
from dbcluster.runtime.threads import map_items, thread_count

Array = NDArray[Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

# Chunks have a power of two of rows up to this, and shards a multiple of it.
CHUNK_ROWS = 32_768
CHUNKS_PER_THREAD = 64  # whose results are held at once


class Sharded(ABC):
    """An array whose rows lie on other machines. The core's types call it an array too.

    Besides the functions here, it allows only `len`, `shape`, and getting or setting a few rows.
    """

    @abstractmethod
    def run_pass(
        self, work: Callable[..., Result], size: int, reads: Sequence[Any], writes: Sequence[Any]
    ) -> Iterator[Result]: ...

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array: ...

    @abstractmethod
    def kept(self, mask: Array) -> Array: ...

    @abstractmethod
    def spread(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        progress: Callable[[float], None],
    ) -> list[Result]:
        """`work` on each item, on the same machines."""


def chunk_results(
    work: Callable[..., Result], *reads: Any, writes: Sequence[Array] = (), size: int = CHUNK_ROWS
) -> Iterator[Result]:
    """`work` on each chunk of `reads` then `writes`, in order. Only `writes` may be changed.

    `work` may be sent elsewhere, so it must hold on to nothing large. A `range` among the reads
    tells it its rows.
    """
    size = CHUNK_ROWS if size >= CHUNK_ROWS else 1 << (max(size, 1).bit_length() - 1)
    arrays = (*reads, *writes)
    for array in arrays:
        if type(array) is not np.ndarray and isinstance(array, Sharded):  # the first is quicker
            return array.run_pass(work, size, reads, writes)
    if 0 < len(arrays[0]) <= size:  # a job with many small groups makes a great many such passes
        return iter((work(*arrays),))
    return _in_waves(work, arrays, size)


def _in_waves(work: Callable[..., Result], arrays: Sequence[Any], size: int) -> Iterator[Result]:
    def run(start: int) -> Result:
        trim()
        return work(*[array[start : start + size] for array in arrays])

    starts, wave = range(0, len(arrays[0]), size), CHUNKS_PER_THREAD * thread_count()
    for first in range(0, len(starts), wave):
        yield from map_items(run, starts[first : first + wave])


def map_rows(
    work: Callable[..., Result], *reads: Any, writes: Sequence[Array] = (), size: int = CHUNK_ROWS
) -> list[Result]:
    """All of `chunk_results` at once."""
    return list(chunk_results(work, *reads, writes=writes, size=size))


def sum_rows(
    work: Callable[..., Array], *reads: Any, writes: Sequence[Array] = (), size: int = CHUNK_ROWS
) -> Array:
    """The sum of `chunk_results`, of which there must be one at least."""
    results = chunk_results(work, *reads, writes=writes, size=size)
    total = next(results)
    for result in results:
        total = total + result
    return total


def per_row(
    work: Callable[..., Array], *reads: Any, dtype: DTypeLike = np.float64, size: int = CHUNK_ROWS
) -> Array:
    """The value that `work` gives for each row, in one array on this machine."""

    def fill(*chunks: Array) -> None:
        chunks[-1][:] = work(*chunks[:-1])

    out = allocate(len(reads[0]), dtype)
    map_rows(fill, *reads, writes=[out], size=size)
    return out


def zeros_beside(array: Array, *widths: int, dtype: DTypeLike = np.float64) -> Array:
    """Zeros for each row of `array`, which lie where it does."""
    shape = (len(array), *widths)
    return array.zeros(shape, dtype) if isinstance(array, Sharded) else allocate(shape, dtype)


def gathered(array: Array) -> Array:
    """The array on this machine."""
    if not isinstance(array, Sharded):
        return array
    out = allocate(array.shape, array.dtype)
    map_rows(lambda rows, copy: np.copyto(copy, rows), array, writes=[out])
    return out


def keep_rows(array: Array, mask: NDArray[np.bool_]) -> Array:
    """`array[mask]`, which lies where `array` does."""
    if isinstance(array, Sharded):
        return array.kept(mask)
    ends = np.cumsum(map_rows(np.count_nonzero, mask))
    out = allocate((int(ends[-1]), *array.shape[1:]), array.dtype)

    def copy(rows: range, values: Array, kept: Array) -> None:
        end, chosen = ends[rows.start // CHUNK_ROWS], values[kept]
        out[end - len(chosen) : end] = chosen

    map_rows(copy, range(len(array)), array, mask)
    return out
