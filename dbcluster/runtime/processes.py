"""Spreads many small pieces of work over the cores, where threads would wait for the GIL."""

import gc
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, TypeVar, cast

import psutil

from dbcluster.runtime import memory, spill
from dbcluster.runtime.lifetime import end_with_parent
from dbcluster.runtime.threads import at_most, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_BATCHES = 256  # so that a byte numbers them
_BATCHES_PER_CORE = 32
_OBJECTS_PER_COLLECTION = 20_000


def map_in_processes(
    work: Callable[[Sequence[Item]], Iterable[Result]], items: Sequence[Item]
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in no fixed order.

    `work` gives the results for a batch of items, and must not use a database connection.

    This process takes its part. The others are forked, so they share its arrays and compiled
    kernels, and only their results are pickled. Whatever fails, if only for its smaller part of the
    memory, is done again here at the end. So an error is raised as it would be without them.
    """
    n_processes = min(thread_count(), len(items))
    n_batches = min(len(items), _MOST_BATCHES, _BATCHES_PER_CORE * n_processes)
    left = {number: items[number::n_batches] for number in range(n_batches)}

    def run(number: int) -> list[Result]:
        return list(work(left[number]))

    if n_processes > 1:
        for number, results in _in_forks(run, n_batches, n_processes):
            yield from zip(left.pop(number), results, strict=True)
    for batch in left.values():
        yield from zip(batch, work(batch), strict=True)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For gathering many small objects, which the garbage collector would visit again and again."""
    before = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _in_forks(run: Callable[[int], Any], n_batches: int, n_processes: int) -> Iterator[Any]:
    """The number and result of each batch that succeeds."""
    # The numbers wait in a pipe, from which a process takes the next whenever it is free.
    numbers, inlet = os.pipe()
    os.write(inlet, bytes(range(n_batches)))
    os.close(inlet)
    held, whole_limit = memory.held_by(psutil.Process()), memory.limit()
    pipes: list[Connection] = []

    def receive(timeout: float | None) -> Iterator[Any]:
        while pipes and (ready := cast(list[Connection], wait(pipes, timeout))):
            for pipe in ready:
                try:
                    yield pipe.recv()
                except (EOFError, OSError):
                    pipes.remove(pipe)

    with ExitStack() as end:
        end.callback(os.close, numbers)
        end.callback(memory.set_limit, whole_limit)
        memory.set_limit(held + (whole_limit - held) / n_processes)
        for _ in range(n_processes - 1):
            pipe, far_end = Pipe(duplex=False)
            pipes.append(end.enter_context(pipe))
            with far_end:
                if not (pid := os.fork()):
                    _serve(_take_batches(run, numbers), far_end, pipes)
            end.callback(os.waitpid, pid, 0)
            end.callback(os.kill, pid, signal.SIGKILL)
        for found in _take_batches(run, numbers):
            yield found
            yield from receive(timeout=0)
        yield from receive(timeout=None)


def _take_batches(run: Callable[[int], Any], numbers: int) -> Iterator[tuple[int, Any]]:
    """Until none is left, or one fails."""
    while number := os.read(numbers, 1):
        try:
            with at_most(1):
                results = run(number[0])
        except Exception:
            return
        yield number[0], results


def _serve(batches: Iterator[Any], pipe: Connection, parents_pipes: list[Connection]) -> NoReturn:
    try:
        end_with_parent()
        for each in parents_pipes:
            each.close()
        gc.freeze()  # a collection would copy the parent's pages, and close its connections
        spill.reset()  # the parent's files are shared, so nothing new may go into them
        with ThreadPoolExecutor(1) as sender:  # as the parent reads only between its own batches
            for found in batches:
                sender.submit(pipe.send, found)
    finally:
        os._exit(0)
