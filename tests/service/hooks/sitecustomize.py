"""Makes a worker's child misbehave as it enters a phase. Python loads this from PYTHONPATH.

A file JOB.PHASE in the folder FAULTS names the action.
"""

import os
import signal
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

_send, _recv = Connection.send, Connection.recv
_job = None


def _note_job(pipe):
    global _job
    _job = _recv(pipe)
    return _job


def _send_and_act(pipe, message):
    _send(pipe, message)
    folder = Path(os.environ["FAULTS"])
    if hasattr(message, "outcome"):
        (folder / f"{_job.id}.{_job.token}.{message.outcome}").touch()
    elif hasattr(message, "phase") and (order := folder / f"{_job.id}.{message.phase}").exists():
        _act(order)


def _act(order):
    match order.read_text():
        case "hold" | "hold 600 MB" as action if _job.token == 1:
            _ballast = b"x" * 600_000_000 * (action != "hold")
            order.with_suffix(".held").touch()
            while order.exists():
                time.sleep(0.01)
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "raise":
            raise ZeroDivisionError("a bug")
        case "refuse":
            raise sys.modules["dbcluster.errors"].InputError("no \N{N-ARY SUMMATION} here")
        case "swell":
            _ballast = b"x" * 1_000_000_000
            time.sleep(3600)
        case "sleep":
            time.sleep(3600)
        case "hang":
            sum(range(10**18))  # keeps the GIL


if "--multiprocessing-fork" in sys.orig_argv:
    Connection.send, Connection.recv = _send_and_act, _note_job
