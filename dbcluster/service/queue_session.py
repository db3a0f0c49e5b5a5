"""The parent's line to the queue, which outlasts a database that is away for a while."""

import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar
from uuid import uuid4

from sqlalchemy import Connection

from dbcluster.db import queue
from dbcluster.db.connect import DATABASE_ERRORS, explain_error, login_of, open_engine
from dbcluster.db.doorbell import Doorbell
from dbcluster.db.schema.installation import require_current, require_owner
from dbcluster.service.messages import Advance, Ended
from dbcluster.service.settings import Settings

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class UnreachableError(Exception):
    """The database gave no answer this time."""


class QueueSession:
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
        )
        self.doorbell = Doorbell(self._engine)
        self._heartbeat_seconds = min(2, settings.lease_seconds / 4)
        self._announced = (-float("inf"), False)
        self._complaint = ""

    def poll(self, may_claim: bool) -> queue.Job | None:
        """Show that this worker lives, take back lost jobs, and claim the next one."""

        def work(connection: Connection) -> queue.Job | None:
            require_current(connection)
            queue.rescue_jobs(connection)
            job = queue.claim(connection, self.worker) if may_claim else None
            self._announce(connection, busy=job is not None)
            return job

        self.doorbell.reset()
        if stale := self._transact(queue.stale_attempts):
            self._disconnect(stale)
        return self._transact(work)

    def renew(self, job: queue.Job, advance: Advance) -> bool:
        """False if the claim is lost."""

        def work(connection: Connection) -> bool:
            self._announce(connection, busy=True)
            return queue.renew(connection, job, self.worker.lease, advance.phase, advance.progress)

        return self._transact(work)

    def record(self, job: queue.Job, advance: Advance, ended: Ended) -> str:
        """End an attempt that did not report success, and give the job's status after it."""

        def work(connection: Connection) -> str:
            queue.renew(connection, job, self.worker.lease, advance.phase, advance.progress)
            queue.end_attempt(connection, job, ended.outcome, ended.cause)
            return queue.status_of(connection, job)

        # The server goes on with a statement, and keeps its locks, after its client is killed.
        self._disconnect([self._transact(lambda connection: queue.attempt_name(connection, job))])
        return self._transact(work)

    def retire(self) -> None:
        self.doorbell.close()
        self._transact(lambda connection: queue.retire(connection, self.worker))

    def _disconnect(self, attempts: list[str]) -> None:
        for engine in self._engines:  # a login may end only its own sessions
            transaction = queue.worker_transaction(engine, self.worker)
            with suppress(*DATABASE_ERRORS), transaction as connection:  # the next poll tries again
                queue.disconnect(connection, attempts)

    def _announce(self, connection: Connection, busy: bool) -> None:
        when, was_busy = self._announced
        if busy != was_busy or time.monotonic() - when > self._heartbeat_seconds:
            queue.announce(connection, self.worker, busy)
            self._announced = time.monotonic(), busy

    def _transact(self, work: Callable[[Connection], Result]) -> Result:
        try:
            with queue.worker_transaction(self._engine, self.worker) as connection:
                result = work(connection)
        except DATABASE_ERRORS as error:
            if (complaint := explain_error(error)) != self._complaint:
                log.warning("cannot use the database, so waiting: %s", complaint)
            self._complaint = complaint
            self._announced = (-float("inf"), False)  # which may have been rolled back
            raise UnreachableError from None
        if self._complaint:
            log.info("the database is usable again")
        self._complaint = ""
        return result
