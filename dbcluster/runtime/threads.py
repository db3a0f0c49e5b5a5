"""Spreads work over the cores, with results that don't depend on how many there are."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Local(threading.local):
    most = sys.maxsize  # of the threads, that calls from this one may use


_pool = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="kernel")
_local = _Local()
_count = os.cpu_count() or 1


def limit_blas() -> None:
    """Give BLAS one thread, in the whole process. Whoever owns a process that computes calls it.

    A threaded BLAS would compete with our threads, and sum in an order that depends on its own.
    """
    _native_libraries().limit(limits=1, user_api="blas")


@cache
def _native_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads numpy's BLAS and SciPy's, so that both are found)

    return ThreadpoolController()


def set_thread_count(count: int) -> None:
    global _count
    _count = count


def thread_count() -> int:
    """The threads that a `map_items` call from here would use."""
    return min(_local.most, _count)


@contextmanager
def at_most(n_threads: int) -> Iterator[None]:
    """Limits the `map_items` calls of this thread."""
    before = _local.most
    _local.most = min(before, n_threads)
    try:
        yield
    finally:
        _local.most = before


def map_items(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, in the items' order. A call from inside `work` runs serially."""
    n_threads = min(thread_count(), len(items))
    if n_threads <= 1:
        return [work(item) for item in items]

    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))

    def drain() -> None:
        with at_most(1):
            try:
                for index in pending:
                    results[index] = work(items[index])
            finally:
                deque(pending, maxlen=0)  # after an error, the others stop too

    helpers = [_pool.submit(drain) for _ in range(n_threads - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            helper.result()
    return results


def map_ranges(work: Callable[[int, int], Result], total: int, size: int) -> list[Result]:
    """`work(start, stop)` over fixed ranges of `size` that cover `total`, in order."""
    if 0 < total <= size:
        return [work(0, total)]
    return map_items(lambda start: work(start, min(start + size, total)), range(0, total, size))
