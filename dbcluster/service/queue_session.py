"""The supervisor's calls to the queue. They outlast a database that is away for a while."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar
from uuid import uuid4

from sqlalchemy import Connection

from dbcluster.db import queue
from dbcluster.db.connect import DATABASE_ERRORS, end_sessions, explain_error, login_of, open_engine
from dbcluster.db.doorbell import Doorbell
from dbcluster.db.schema.installation import require_current, require_owner
from dbcluster.service.messages import Advance, Ended
from dbcluster.service.settings import Settings

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class UnreachableError(Exception):
    """The database gave no answer this time."""


class QueueSession:
    """Both lanes use it, each from its own thread."""

    def __init__(self, settings: Settings) -> None:
        self._engine = open_engine(settings.url)
        with self._engine.connect() as connection:
            require_owner(connection)
            require_current(connection)
        self._engines = [self._engine]
        if settings.source_url:
            self._engines.append(open_engine(settings.source_url))
        self.worker = queue.WorkerInfo(
            uuid4(),
            f"{socket.gethostname()}:{os.getpid()}",
            login_of(settings.source_url or settings.url),
            settings.threads,
            settings.memory_limit,
            timedelta(seconds=settings.lease_seconds),
            settings.max_attempts,
        )
        self.doorbell = Doorbell(self._engine)
        self._heartbeat_seconds = min(2, settings.lease_seconds / 4)
        self._last_heartbeat = (-float("inf"), False)
        self._complaint = ""
        self._running: set[int] = set()
        self._claiming = threading.Lock()  # from a claim until its job is among `_running`
        # Jobs whose end could not be recorded. Their leases run out, which costs them an attempt.
        self._unrecorded: set[int] = set()

    def poll(
        self, may_claim: bool, most_seconds: float | None = None, passed_over: Collection[int] = ()
    ) -> queue.Job | None:
        """Show that this worker lives, take back lost jobs, and claim the next one."""

        def work(connection: Connection) -> queue.Job | None:
            require_current(connection)
            queue.rescue_jobs(connection, self.worker, self._running | self._unrecorded)
            job = None
            if may_claim:
                job = queue.claim(connection, self.worker, most_seconds, passed_over)
            self._send_heartbeat(connection, busy=bool(job or self._running))
            return job

        if stale := self._transact(queue.stale_attempts):
            self._disconnect(stale)
        with self._claiming:
            if job := self._transact(work):
                self._unrecorded.discard(job.id)
                self._running.add(job.id)
        return job

    def has_job(self, most_seconds: float, passed_over: Collection[int]) -> bool:
        """Whether `poll` would claim one."""
        return bool(self._transact(lambda each: queue.next_job(each, most_seconds, passed_over)))

    def is_blocked(self, job: queue.Job) -> bool:
        return self._transact(lambda connection: queue.is_blocked(connection, job))

    def renew(self, job: queue.Job, advance: Advance, seconds_left: float) -> bool:
        """False if the claim is lost."""

        def work(connection: Connection) -> bool:
            self._send_heartbeat(connection, busy=True)
            shown = advance.phase, advance.progress, seconds_left
            return queue.renew_claim(connection, job, self.worker.lease, *shown)

        return self._transact(work)

    def record(self, job: queue.Job, advance: Advance, ended: Ended) -> str:
        """End an attempt that did not report success, and give the job's status after it."""

        def work(connection: Connection) -> str:
            queue.renew_claim(connection, job, self.worker.lease, advance.phase, advance.progress)
            queue.end_attempt(connection, job, ended.outcome, ended.cause)
            return queue.job_status(connection, job)

        self._unrecorded.add(job.id)
        # The server goes on with a statement, and keeps its locks, after its client is killed.
        self._disconnect([self._transact(lambda connection: queue.attempt_name(connection, job))])
        status = self._transact(work)
        self._unrecorded.discard(job.id)
        return status

    def done_with(self, job: queue.Job) -> None:
        self._running.discard(job.id)

    def retire(self) -> None:
        self.doorbell.close()
        self._transact(lambda connection: queue.retire_worker(connection, self.worker))

    def _disconnect(self, attempts: list[str]) -> None:
        for engine in self._engines:
            transaction = queue.worker_transaction(engine, self.worker)
            with suppress(*DATABASE_ERRORS), transaction as connection:  # the next poll tries again
                end_sessions(connection, attempts)

    def _send_heartbeat(self, connection: Connection, busy: bool) -> None:
        when, was_busy = self._last_heartbeat
        if busy != was_busy or time.monotonic() - when > self._heartbeat_seconds:
            queue.record_heartbeat(connection, self.worker, busy)
            self._last_heartbeat = time.monotonic(), busy

    def _transact(self, work: Callable[[Connection], Result]) -> Result:
        try:
            with queue.worker_transaction(self._engine, self.worker) as connection:
                result = work(connection)
        except DATABASE_ERRORS as error:
            if (complaint := explain_error(error)) != self._complaint:
                log.warning("cannot use the database, so waiting: %s", complaint)
            self._complaint = complaint
            self._last_heartbeat = (-float("inf"), False)  # which may have been rolled back
            raise UnreachableError from None
        if self._complaint:
            log.info("the database is usable again")
        self._complaint = ""
        return result
