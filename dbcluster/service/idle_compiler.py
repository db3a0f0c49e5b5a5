"""Compiles every algorithm's kernels while the worker has nothing to do.

It has a process of its own at the lowest priority, which is killed when a job arrives. What it has
compiled stays on disk, and it goes on from there at the next pause.
"""

import ctypes
import logging
import multiprocessing
import os
import time
from multiprocessing.process import BaseProcess

from dbcluster.service.child_handle import resident_bytes, start_process
from dbcluster.service.settings import Settings

log = logging.getLogger(__name__)

IDLE_SECONDS = 5  # before it starts


class IdleCompiler:
    def __init__(self, settings: Settings) -> None:
        self._is_done = settings.once or not settings.precompile
        self._n_done = multiprocessing.RawValue(ctypes.c_int)  # rehearsals
        self._process: BaseProcess | None = None
        self._idle_since: float | None = None

    def tend(self, free_bytes: int) -> None:
        """Call it again and again while the worker is idle."""
        self._idle_since = self._idle_since or time.monotonic()
        if self._is_done or time.monotonic() - self._idle_since < IDLE_SECONDS:
            return
        if self._process is None:
            self._process = start_process(_compile, self._n_done)
        elif self._process.exitcode == 0:
            self._finish("every algorithm is compiled")
        elif self._process.exitcode is not None:
            self._finish("compiling ahead failed, so jobs will compile what they need")
        elif resident_bytes(self._process) > free_bytes:
            self._finish("too little memory to compile ahead, so jobs will compile what they need")

    def pause(self) -> None:
        if self._process:
            self._process.kill()  # not waited for: starting the next process reaps it
        self._process = self._idle_since = None

    def _finish(self, news: str) -> None:
        log.info("%s", news)
        self.pause()
        self._is_done = True


def _compile(n_done: ctypes.c_int) -> None:
    os.nice(19)
    from dbcluster.service.warm_up import compile_kernels  # the parent stays light without it

    compile_kernels(n_done.value, lambda count: setattr(n_done, "value", count))
