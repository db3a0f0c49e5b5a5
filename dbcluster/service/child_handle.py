"""The parent's handle on its child process."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import psutil

from dbcluster.db.queue import Job
from dbcluster.runtime.lifetime import end_with_parent
from dbcluster.runtime.memory import held_by
from dbcluster.service.messages import Advance, Ended, Ready
from dbcluster.service.settings import Settings


class Child:
    def __init__(self, settings: Settings, warms_up: bool) -> None:
        self.pipe, far_end = multiprocessing.Pipe()
        self._process = start_process(_serve, far_end, settings, warms_up)
        far_end.close()
        self.is_ready = False
        self.has_died = False
        self.bytes_at_start = 0
        self.advance = Advance("read", 0.0)

    def begin(self, job: Job) -> None:
        self.advance = Advance("read", 0.0)
        with suppress(OSError):  # a death shows at the next `listen`
            self.pipe.send(job)

    def listen(self) -> Ended | None:
        """Take in what the child has said so far. Its death ends its job too."""
        try:
            while self.pipe.poll():
                message = self.pipe.recv()
                if isinstance(message, Ready):
                    self.is_ready, self.bytes_at_start = True, self.resident_bytes()
                elif isinstance(message, Advance):
                    self.advance = message
                else:
                    return message
        except (EOFError, OSError):
            self._process.join(1)  # the pipe closes a moment before the exit code is set
            self.kill()
            code = self._process.exitcode or 0
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            return Ended("lost", f"the compute process died ({how}). Check the worker's log.")
        return None

    def resident_bytes(self) -> int:
        return resident_bytes(self._process)

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self.has_died, self.is_ready = True, False


def _serve(pipe: Connection, settings: Settings, warms_up: bool) -> None:
    from dbcluster.service.child_main import serve  # the parent stays light without it

    serve(pipe, settings, warms_up)


def resident_bytes(process: BaseProcess) -> int:
    try:
        return held_by(psutil.Process(process.pid))
    except psutil.Error:
        return 0


def start_process(function: Callable[..., None], *arguments: Any) -> BaseProcess:
    """It ends when it is killed, or with the thread that started it."""
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=_main, args=(function, *arguments), daemon=True)
    process.start()
    return process


def _main(function: Callable[..., None], *arguments: Any) -> None:
    # A signal to the whole group is for the parent, which hands the job back and then kills us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    end_with_parent()  # which works even while that thread cannot get the GIL
    with suppress(EOFError, BrokenPipeError):
        function(*arguments)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
