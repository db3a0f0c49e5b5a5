"""Waits for a job, and shows how far it is on one line."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.rows import namedtuple_row

from dbcluster.client.errors import ClientError, WaitTimeoutError
from dbcluster.client.session import Connection, Session
from dbcluster.db.connect import explain_error

_START_SECONDS = 4  # that a worker which was just started gets to show itself
_QUIET_SECONDS = 0.5  # a job that ends sooner shows nothing
_BAR_WIDTH = 30

_OPEN_JOB = """
    SELECT coalesce(phase, status) AS phase, progress, seconds_left,
        EXISTS (SELECT FROM dbcluster.workers WHERE is_alive) AS has_worker
    FROM dbcluster.jobs WHERE id = %s AND finished_at IS NULL
"""


def wait_for(session: Session, run_id: int, timeout: float | None) -> None:
    """Raises unless the job succeeds."""
    with session.autocommit() as connection, status_line() as show:
        try:
            for job, elapsed in _poll(connection, run_id):
                if timeout is not None and elapsed > timeout:
                    hint = "It goes on. Wait again, or cancel it."
                    message = f"job {run_id} has not ended after {timeout:g} s. {hint}"
                    raise WaitTimeoutError(message, hint, "DC005")
                if elapsed > _QUIET_SECONDS:
                    show(_progress_bar(job))
            connection.execute("CALL dbcluster.finish(%s::bigint)", (run_id,))
        except psycopg.OperationalError as error:
            raise ClientError(
                f"stopped waiting for job {run_id}: {explain_error(error)}\n"
                "The job goes on. See dbcluster.jobs for its status."
            ) from None


def _poll(connection: Connection, run_id: int) -> Iterator[tuple[Any, float]]:
    """Ends when the job does, or when there is no worker to end it."""
    cursor, began = connection.cursor(row_factory=namedtuple_row), time.monotonic()
    while job := cursor.execute(_OPEN_JOB, (run_id,)).fetchone():
        elapsed = time.monotonic() - began
        if not job.has_worker and elapsed > _START_SECONDS:  # type: ignore[attr-defined]
            return
        yield job, elapsed
        time.sleep(min(0.2, 0.01 + elapsed / 50))


def _progress_bar(job: Any) -> str:
    bar = ("#" * round(job.progress * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
    left = ""
    if seconds := round(job.seconds_left or 0):
        left = f", about {f'{seconds} s' if seconds < 100 else f'{round(seconds / 60)} min'} left"
    return f"{job.phase:8} [{bar}] {job.progress:4.0%}{left}"


@contextmanager
def status_line() -> Iterator[Any]:
    """Gives a function that rewrites one line of a terminal or a notebook, and clears it after."""
    in_notebook = "ipykernel" in sys.modules  # where stderr is shown as an error
    stream = sys.stdout if in_notebook else sys.stderr
    width = 0

    def show(line: str) -> None:
        nonlocal width
        if (line or width) and (in_notebook or (stream and stream.isatty())):
            print(f"\r{line:{width}}", end="" if line else "\r", file=stream, flush=True)
            width = len(line) or width

    try:
        yield show
    finally:
        show("")
