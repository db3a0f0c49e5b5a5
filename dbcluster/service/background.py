"""Runs `dbcluster worker` beside the demo, a test or a benchmark."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dbcluster.errors import InputError


@contextmanager
def background_worker(url: str, *flags: str, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Enters once the worker is ready for jobs, and stops it on the way out."""
    with log.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, "-m", "dbcluster", "worker", *flags],
            env=os.environ | {"DBCLUSTER_URL": url},
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        while "ready for jobs" not in log.read_text():
            if process.poll() is not None:
                raise InputError(f"the worker did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
