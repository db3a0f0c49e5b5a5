"""The parent process: claims jobs, keeps their leases, and holds the child to its limits."""

import logging
import math
import os
import signal
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import wait

from dbcluster.db.queue import Job
from dbcluster.errors import InputError
from dbcluster.runtime.memory import readable
from dbcluster.service.child import Child
from dbcluster.service.messages import Ended
from dbcluster.service.queue_session import QueueSession, UnreachableError
from dbcluster.service.settings import Settings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_WATCH_SECONDS = 0.05
_RENEW_SECONDS = 0.2
_MOST_FAILED_STARTS = 3


def run_worker(settings: Settings) -> None:
    """Run jobs until SIGTERM or SIGINT, or with `once` until none is waiting."""
    supervisor = Supervisor(settings)

    def stop(*_: object) -> None:
        supervisor.stop()
        # A silent database is waited for only as long as it could still have our claim.
        signal.alarm(signal.alarm(0) or math.ceil(settings.lease_seconds) + 5)

    def abandon(*_: object) -> None:
        log.error("worker stopped without an answer from the database")
        os._exit(1)

    signal.signal(signal.SIGALRM, abandon)
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    supervisor.run()


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._queue = QueueSession(settings)
        self._failed_starts = 0
        self._resting_until = 0.0
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True

    def run(self) -> None:
        worker = self._queue.worker
        limit = readable(worker.memory_limit)
        log.info("worker %s is warming up: %d threads, %s", worker.name, worker.threads, limit)
        self._child = Child(self._settings)
        try:
            while not self._stopping:
                if job := self._next_job():
                    self._see_through(job)
        finally:
            self._child.kill()
            with suppress(UnreachableError):
                self._queue.retire()
            log.info("worker stopped")

    def _next_job(self) -> Job | None:
        """Claim a job, or wait a moment for one."""
        self._tend_child()
        may_claim = self._child.is_ready and time.monotonic() > self._resting_until
        with suppress(UnreachableError):
            if job := self._queue.poll(may_claim):
                return job
            if may_claim and self._settings.once:
                self.stop()
                return None
        wait([self._child.pipe, *self._queue.doorbell.sockets()], _POLL_SECONDS)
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

    def _see_through(self, job: Job) -> None:
        what = f"{job.algorithm if job.task == 'fit' else job.task} on {job.source!r}"
        log.info("job %d: %s for %r, attempt %d", job.id, what, job.owner, job.attempts)
        began = time.monotonic()
        self._child.begin(job)
        # Renewals have a thread, so that the limits hold while the database is silent.
        with ThreadPoolExecutor(1) as renewer:
            ended = self._watch(job, began, renewer)
        if ended.outcome == "succeeded":
            log.info("job %d: succeeded in %.2f s", job.id, time.monotonic() - began)
            return
        log.warning("job %d: attempt %d ended: %r", job.id, job.attempts, ended.cause)
        if ended.traceback:
            log.error("%s", ended.traceback)
        self._record(job, ended)
        if ended.outcome == "lost" and not self._child.has_died:
            # A passing trouble with the database must not use up the attempts at once.
            self._resting_until = time.monotonic() + 2 * job.attempts - 1

    def _record(self, job: Job, ended: Ended) -> None:
        """Tries for as long as the lease lasts. After that any worker takes the job back."""
        deadline = time.monotonic() + self._settings.lease_seconds
        while True:
            with suppress(UnreachableError):
                status = self._queue.record(job, self._child.advance, ended)
                log.info("job %d: now %s", job.id, status)
                return
            if self._stopping or time.monotonic() > deadline:
                return
            time.sleep(_POLL_SECONDS)

    def _watch(self, job: Job, began: float, renewer: Executor) -> Ended:
        renewed = began
        renewal: Future[bool] | None = None
        while True:
            wait([self._child.pipe], _WATCH_SECONDS)
            ended = self._child.listen()
            if ended and not (self._stopping and ended.outcome == "lost"):
                return ended
            if ended := self._reason_to_kill(time.monotonic() - began):
                self._child.kill()
                return ended
            if renewal and renewal.done():
                if not renewal.result():
                    return self._give_up()
                renewal = None
            if not renewal and time.monotonic() - renewed > _RENEW_SECONDS:
                renewed, renewal = time.monotonic(), renewer.submit(self._may_go_on, job)

    def _may_go_on(self, job: Job) -> bool:
        try:
            return self._queue.renew(job, self._child.advance)
        except UnreachableError:
            return True  # no reason to give up a job

    def _reason_to_kill(self, elapsed: float) -> Ended | None:
        seconds, n_bytes = self._settings.time_limit_seconds, self._settings.memory_limit
        if self._stopping:
            return Ended("released", "its worker was stopped, so it went back in the queue")
        if elapsed > seconds:
            return Ended(
                "failed",
                f"the job ran past the worker's limit of {seconds:g} s. "
                "Make it smaller, or raise the worker's --time-limit.",
            )
        if self._child.resident_bytes() > n_bytes:
            return Ended(
                "failed",
                f"the job outgrew the worker's memory limit of {readable(n_bytes)}. "
                "Use fewer rows or features, or raise the worker's --memory-limit.",
            )
        return None

    def _give_up(self) -> Ended:
        """The child's own commit ends a claim too, so word of that is given a moment to arrive."""
        deadline = time.monotonic() + _POLL_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            wait([self._child.pipe], left)
            if ended := self._child.listen():
                return ended
        self._child.kill()
        return Ended("lost", "it was cancelled, deleted or taken over")
