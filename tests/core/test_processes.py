"""Work that is spread over forked processes, or done in lockstep."""

import os
import signal
import time
from functools import partial

import psutil
import pytest

from dbcluster.runtime import memory, threads
from dbcluster.runtime.lockstep import in_lockstep
from dbcluster.runtime.processes import map_in_processes


@pytest.fixture(autouse=True)
def _three_cores(monkeypatch):
    monkeypatch.setattr(threads, "_count", 3)


def _slow_in_this_process(work):
    """So that the others get their turn."""
    parent = os.getpid()

    def of_batch(batch):
        time.sleep(0.02 * (os.getpid() == parent))
        return [work(item, os.getpid() == parent) for item in batch]

    return of_batch


def test_each_item_is_done_once_and_some_in_other_processes():
    work = _slow_in_this_process(lambda item, is_parent: (item**2, is_parent))
    found = list(map_in_processes(work, range(1000)))
    assert sorted((item, square) for item, (square, _) in found) == [(i, i**2) for i in range(1000)]
    assert not all(is_parent for _, (_, is_parent) in found)


def test_results_larger_than_a_pipe_arrive_whole():
    work = _slow_in_this_process(lambda item, _: bytes([item]) * 300_000)
    assert dict(map_in_processes(work, range(20))) == {i: bytes([i]) * 300_000 for i in range(20)}


def test_what_a_dying_process_leaves_is_done_by_its_parent():
    def work(item, is_parent):
        if item % 4 == 0 and not is_parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return -item

    found = dict(map_in_processes(_slow_in_this_process(work), range(20)))
    assert found == {item: -item for item in range(20)}


def test_what_needs_more_than_its_part_of_the_memory_is_done_with_all_of_it(monkeypatch):
    monkeypatch.setattr(memory, "_limit", 1e12)

    def work(item):
        memory.require(0.9e12 if item % 2 else 0, "this", "Use less")
        return -item

    found = dict(map_in_processes(partial(map, work), range(20)))
    assert found == {item: -item for item in range(20)}
    assert memory.limit() == 1e12


def test_an_error_is_raised_as_it_is_and_leaves_no_process():
    before = psutil.Process().children()
    with pytest.raises(ZeroDivisionError):
        list(map_in_processes(partial(map, lambda item: 1 / (item - 7)), range(20)))
    assert psutil.Process().children() == before


def test_work_in_lockstep_takes_turns_and_keeps_its_order():
    done = []

    def work(name, n_stages):
        for stage in range(n_stages):
            done.append(f"{name}{stage}")
            yield
        return name

    assert in_lockstep([work("a", 3), work("b", 0), work("c", 2)]) == ["a", "b", "c"]
    assert done == ["a0", "c0", "a1", "c1", "a2"]
