"""Spreads many small pieces of work over the cores, where threads would wait for the GIL."""

import gc
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, TypeVar, cast

import psutil

from dbcluster.runtime import memory, spill
from dbcluster.runtime.lifetime import end_with_parent
from dbcluster.runtime.threads import set_thread_count, thread_count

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

    The processes are forked, so they share this one's arrays and compiled kernels, and only the
    results are pickled. Whatever fails in one, if only for its smaller part of the memory, is done
    again here. So an error is raised as it would be without them.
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
    held = memory.held_by(psutil.Process())
    limit = held + (memory.limit() - held) / n_processes
    pipes: list[Connection] = []
    with ExitStack() as end:
        end.callback(os.close, numbers)
        for _ in range(n_processes):
            pipe, far_end = Pipe(duplex=False)
            pipes.append(end.enter_context(pipe))
            with far_end:
                if not (pid := os.fork()):
                    _serve(run, numbers, far_end, pipes, limit)
            end.callback(os.waitpid, pid, 0)
            end.callback(os.kill, pid, signal.SIGKILL)
        while pipes:
            for pipe in cast(list[Connection], wait(pipes)):
                try:
                    yield pipe.recv()
                except (EOFError, OSError):
                    pipes.remove(pipe)


def _serve(
    run: Callable[[int], Any],
    numbers: int,
    pipe: Connection,
    parents_pipes: list[Connection],
    memory_limit: float,
) -> NoReturn:
    try:
        end_with_parent()
        for each in parents_pipes:
            each.close()
        gc.freeze()  # a collection would copy the parent's pages, and close its connections
        set_thread_count(1)
        memory.set_limit(memory_limit)
        spill.reset()  # the parent's files are shared, so nothing new may go into them
        while number := os.read(numbers, 1):
            pipe.send((number[0], run(number[0])))
    finally:
        os._exit(0)
