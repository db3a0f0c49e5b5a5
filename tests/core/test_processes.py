"""Work that is spread over forked processes, or done in lockstep."""

import os
import signal
from functools import partial

import psutil
import pytest

from dbcluster.runtime import threads
from dbcluster.runtime.lockstep import in_lockstep
from dbcluster.runtime.processes import map_in_processes


@pytest.fixture(autouse=True)
def _three_cores(monkeypatch):
    monkeypatch.setattr(threads, "_count", 3)


def test_each_item_is_done_once_and_in_another_process():
    found = list(map_in_processes(partial(map, lambda i: (i**2, os.getpid())), range(1000)))
    assert sorted((item, square) for item, (square, _) in found) == [(i, i**2) for i in range(1000)]
    assert os.getpid() not in {pid for _, (_, pid) in found}


def test_what_a_dying_process_leaves_is_done_by_its_parent():
    parent = os.getpid()

    def work(item):
        if item % 10 == 0 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return -item

    assert dict(map_in_processes(partial(map, work), range(50))) == {
        item: -item for item in range(50)
    }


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
