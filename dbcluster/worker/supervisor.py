"""The parent process: claims jobs, keeps their leases, and holds the child to its limits."""

import logging
import signal
import time
from contextlib import suppress
from multiprocessing.connection import wait

from dbcluster.db.queue import Job
from dbcluster.errors import InputError
from dbcluster.memory import readable
from dbcluster.worker.child import Child
from dbcluster.worker.link import Link, UnreachableError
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
        self._link = Link(settings)
        self._failed_starts = 0
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True

    def run(self) -> None:
        worker = self._link.worker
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
                self._link.retire()
            log.info("worker stopped")

    def _next_job(self) -> Job | None:
        """Claim a job, or wait a moment for one."""
        self._tend_child()
        with suppress(UnreachableError):
            if job := self._link.poll(may_claim=self._child.is_ready):
                return job
            if self._child.is_ready and self._settings.once:
                self.stop()
                return None
        wait([self._child.pipe, *self._link.doorbell.sockets()], _POLL_SECONDS)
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
        ended = self._watch(job, began)
        if ended.outcome == "succeeded":
            log.info("job %d: succeeded in %.2f s", job.id, time.monotonic() - began)
            return
        log.warning("job %d: %s: %r", job.id, ended.outcome, ended.cause)
        if ended.traceback:
            log.error("%s", ended.traceback)
        while True:
            with suppress(UnreachableError):
                self._link.record(job, self._child.advance, ended)
                return
            if self._stopping:
                return  # the lease will run out
            time.sleep(_POLL_SECONDS)

    def _watch(self, job: Job, began: float) -> Ended:
        renewed = began
        while True:
            wait([self._child.pipe], _WATCH_SECONDS)
            ended = self._child.listen()
            if ended and not (self._stopping and ended.outcome == "lost"):
                return ended
            if ended := self._reason_to_kill(time.monotonic() - began):
                self._child.kill()
                return ended
            if time.monotonic() - renewed > min(0.25, self._settings.lease_seconds / 4):
                renewed = time.monotonic()
                with suppress(UnreachableError):  # which is no reason to give up a job
                    if not self._link.renew(job, self._child.advance):
                        return self._give_up()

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
