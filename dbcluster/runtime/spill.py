"""Arrays that move to local disk when a job is too large for its memory limit.

A spilled array is a mapped file, so every kernel reads it as it would any other.
"""

import ctypes
import math
import mmap
import os
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from typing import Any

import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

from dbcluster.errors import MachineError
from dbcluster.runtime import memory

_FILE_BYTES = 1 << 27  # smaller arrays share a file, as a process can open only so many
_ZEROS = bytes(1 << 16)  # larger writes would make the system map larger pages at a touch
_MAPPED_SHARE = 0.08  # of the limit
_TRIM_SECONDS = 0.001

# glibc keeps freed memory for reuse, tens of MB for each thread, and that counts against the limit.
_release_freed_memory = getattr(ctypes.CDLL(None), "malloc_trim", int)


class _File:
    """It has no name, so it goes with its last array or with the process, however that ends."""

    def __init__(self, n_bytes: int) -> None:
        self.handle = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.handle.close)
        self.handle.truncate(n_bytes)
        self.pages = mmap.mmap(self.handle.fileno(), n_bytes)
        self.used = 0

    def back(self, offset: int, n_bytes: int) -> None:
        """Claim the disk space now. Lacking it later, a write through the map would crash."""
        end = offset + n_bytes
        while offset < end:
            offset += os.pwrite(self.handle.fileno(), _ZEROS[: end - offset], offset)


class _Store:
    def __init__(self, expected_bytes: float) -> None:
        self._process = psutil.Process()
        self._least, self._next_look = self._process.memory_info().rss, 0.0
        self._room = (memory.limit() - self._least) / 2
        self.is_spilling = expected_bytes > self._room
        self._held = 0
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._shared: _File | None = None
        self._lock = threading.Lock()

    def keeps_in_memory(self, n_bytes: int) -> bool:
        self.is_spilling |= self._held + n_bytes > self._room
        return not self.is_spilling or n_bytes < mmap.PAGESIZE

    def count(self, array: NDArray[Any], n_bytes: int) -> NDArray[Any]:
        self._add(n_bytes)
        weakref.finalize(array, self._add, -n_bytes)
        return array

    def _add(self, n_bytes: int) -> None:
        self._held += n_bytes

    def on_disk(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        n_bytes = math.prod(shape) * dtype.itemsize
        try:
            file, offset = self._place(n_bytes)
            file.back(offset, n_bytes)
        except OSError as error:
            raise MachineError(
                f"the job is too large for memory, and could not spill to the worker's disk "
                f"({error.strerror}). Free space there, or give the worker another --spill-dir "
                "or a higher --memory-limit."
            ) from None
        return np.ndarray(shape, dtype, file.pages, offset)

    def _place(self, n_bytes: int) -> tuple[_File, int]:
        with self._lock:
            file = self._shared
            if file is None or file.used + n_bytes > len(file.pages):
                file = _File(max(n_bytes, _FILE_BYTES))
                if not self._maps:
                    threading.Thread(target=self._trim_while_mapped, daemon=True).start()
                self._maps.add(file.pages)
                self._shared = file if n_bytes < _FILE_BYTES / 2 else self._shared
            offset = file.used
            file.used += n_bytes + -n_bytes % 64
        return file, offset

    def _trim_while_mapped(self) -> None:
        while True:
            time.sleep(_TRIM_SECONDS)
            self.trim()
            with self._lock:
                if not self._maps:
                    return

    def trim(self) -> None:
        """Hand touched pages back to the system, which keeps their content."""
        if not self._maps or time.monotonic() < self._next_look:
            return
        with self._lock:
            resident = self._process.memory_info().rss
            self._least = min(self._least, resident)
            if resident > self._least + _MAPPED_SHARE * memory.limit():
                for pages in self._maps:
                    with suppress(OSError):  # the pages then just stay a while longer
                        pages.madvise(mmap.MADV_DONTNEED)
                _release_freed_memory(0)
                self._least = self._process.memory_info().rss
            self._next_look = time.monotonic() + _TRIM_SECONDS

    def close(self) -> None:
        self._shared = None


_store = _Store(0)


def reset(expected_bytes: float = 0) -> None:
    """Spill from the start if the job's arrays will not fit, and else once they no longer do."""
    global _store
    _store.close()
    if _store.is_spilling:
        _release_freed_memory(0)
    _store = _Store(expected_bytes)


def trim() -> None:
    """Call it between the steps of a fast pass, which can outrun the thread that does it too."""
    _store.trim()


def allocate(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros. Use it for whatever has an entry per row and lives for more than a moment."""
    shape, dtype = (shape,) if isinstance(shape, int) else shape, np.dtype(dtype)
    if (n_bytes := math.prod(shape) * dtype.itemsize) < mmap.PAGESIZE:  # not worth counting
        return np.zeros(shape, dtype)
    if _store.keeps_in_memory(n_bytes):
        return _store.count(np.zeros(shape, dtype), n_bytes)
    return _store.on_disk(shape, dtype)


def adopt(*arrays: NDArray[Any]) -> list[NDArray[Any]]:
    """Arrays that live and die together: themselves while there is room, else copies on disk."""
    n_bytes = sum(array.nbytes for array in arrays)
    if _store.keeps_in_memory(n_bytes):
        _store.count(arrays[0], n_bytes)
        return list(arrays)
    copies = [_store.on_disk(array.shape, array.dtype) for array in arrays]
    for copy, array in zip(copies, arrays, strict=True):
        copy[...] = array
    return copies
