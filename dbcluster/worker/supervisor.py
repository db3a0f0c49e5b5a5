"""The parent process: claims jobs, keeps their leases, and holds the child to its limits."""

import logging
import os
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from multiprocessing.connection import wait
from uuid import uuid4

from sqlalchemy import Connection, Engine, text

from dbcluster import memory
from dbcluster.db import queue
from dbcluster.db.connect import DATABASE_ERRORS, explain_error, open_engine
from dbcluster.db.doorbell import Doorbell
from dbcluster.db.migrate import require_current
from dbcluster.errors import InputError
from dbcluster.worker.child import Child
from dbcluster.worker.messages import Ended
from dbcluster.worker.settings import Settings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_WATCH_SECONDS = 0.05
_MOST_FAILED_STARTS = 3


def run_worker(settings: Settings) -> None:
    """Run jobs until SIGTERM or SIGINT, or with `once` until none is waiting."""
    supervisor = Supervisor(settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: supervisor.stop())
    supervisor.run()


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._engine = open_engine(settings.url)
        _require_owner(self._engine)
        self._info = queue.WorkerInfo(
            uuid4(),
            f"{socket.gethostname()}:{os.getpid()}",
            _login(open_engine(settings.source_url) if settings.source_url else self._engine),
            settings.threads,
            settings.memory_limit,
            timedelta(seconds=settings.lease_seconds),
        )
        self._doorbell = Doorbell(self._engine)
        self._child = Child(settings)
        self._failed_starts = 0
        self._stopping = False
        self._announced = (-float("inf"), False)
        self._complaint = ""

    def stop(self) -> None:
        self._stopping = True

    def run(self) -> None:
        limit = memory.readable(self._info.memory_limit)
        log.info("worker %s starting: %d threads, %s", self._info.name, self._info.threads, limit)
        try:
            while not self._stopping:
                if job := self._next_job():
                    self._see_through(job)
        finally:
            self._child.kill()
            with self._transaction() as connection:
                queue.retire(connection, self._info)
            log.info("worker stopped")

    def _next_job(self) -> queue.Job | None:
        """Claim a job, or wait a moment for one."""
        self._tend_child()
        self._doorbell.reset()
        with self._transaction() as connection:
            require_current(connection)
            queue.rescue_jobs(connection)
            job = queue.claim(connection, self._info) if self._child.is_ready else None
            self._announce(connection, busy=job is not None)
            connection.commit()
            if job is None and self._child.is_ready and self._settings.once:
                self.stop()
            if job or self._stopping:
                return job
        wait([self._child.pipe, *self._doorbell.sockets()], _POLL_SECONDS)
        return None

    def _tend_child(self) -> None:
        was_ready = self._child.is_ready
        if not self._child.has_died and (death := self._child.listen()):
            log.warning("%s", death.cause)
            self._failed_starts += not was_ready
            if self._failed_starts >= _MOST_FAILED_STARTS:
                raise InputError("the compute process cannot start. The log above has the cause.")
        if self._child.has_died:
            self._child = Child(self._settings)
        elif self._child.is_ready and not was_ready:
            self._failed_starts = 0
            log.info("ready for jobs")

    def _see_through(self, job: queue.Job) -> None:
        what = job.algorithm if job.task == "fit" else job.task
        log.info("job %d: %s on %r for %r, attempt %d", job.id, what, job.source, job.owner, job.attempts)
        began = time.monotonic()
        self._child.begin(job)
        ended = self._watch(job, began)
        if ended.outcome == "succeeded":
            log.info("job %d: succeeded in %.2f s", job.id, time.monotonic() - began)
            return
        log.warning("job %d: %s: %r", job.id, ended.outcome, ended.cause)
        if ended.traceback:
            log.error("%s", ended.traceback)
        while not self._record(job, ended) and not self._stopping:
            time.sleep(_POLL_SECONDS)

    def _watch(self, job: queue.Job, began: float) -> Ended:
        renewed = began
        while True:
            wait([self._child.pipe], _WATCH_SECONDS)
            ended = self._child.listen()
            if ended and not (self._stopping and ended.outcome == "lost"):
                return ended
            ended = self._reason_to_kill(time.monotonic() - began)
            if not ended and time.monotonic() - renewed > min(0.25, self._settings.lease_seconds / 4):
                renewed = time.monotonic()
                if not self._renew(job):
                    # Its own commit ends a claim too, and word of that is on its way.
                    return self._await_end() or self._kill("lost", "cancelled, deleted or taken over")
            if ended:
                return self._kill(ended.outcome, ended.cause)

    def _reason_to_kill(self, elapsed: float) -> Ended | None:
        settings = self._settings
        if self._stopping:
            return Ended("released", "its worker was stopped, so it went back in the queue")
        if elapsed > settings.time_limit_seconds:
            return Ended(
                "failed",
                f"the job ran past the worker's limit of {settings.time_limit_seconds:g} s. "
                "Make it smaller, or raise the worker's --time-limit.",
            )
        if self._child.resident_bytes() > settings.memory_limit:
            return Ended(
                "failed",
                f"the job outgrew the worker's memory limit of {memory.readable(settings.memory_limit)}. "
                "Use fewer rows or features, or raise the worker's --memory-limit.",
            )
        return None

    def _await_end(self) -> Ended | None:
        deadline = time.monotonic() + _POLL_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            wait([self._child.pipe], left)
            if ended := self._child.listen():
                return ended
        return None

    def _kill(self, outcome: queue.Outcome, cause: str | None) -> Ended:
        self._child.kill()
        return Ended(outcome, cause)

    def _renew(self, job: queue.Job) -> bool:
        """An unreachable database is no reason to give up a job."""
        held, advance = True, self._child.advance
        with self._transaction() as connection:
            self._announce(connection, busy=True)
            held = queue.renew(connection, job, self._info.lease, advance.phase, advance.progress)
        return held

    def _record(self, job: queue.Job, ended: Ended) -> bool:
        advance = self._child.advance
        with self._transaction() as connection:
            queue.renew(connection, job, self._info.lease, advance.phase, advance.progress)
            queue.end_attempt(connection, job, ended.outcome, ended.cause)
            connection.commit()
            return True
        return False

    def _announce(self, connection: Connection, busy: bool) -> None:
        when, was_busy = self._announced
        if busy != was_busy or time.monotonic() - when > min(2, self._settings.lease_seconds / 4):
            queue.announce(connection, self._info, busy)
            self._announced = time.monotonic(), busy
