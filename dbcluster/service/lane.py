"""A lane runs one job at a time in a child process, keeps its lease, and holds it to its limits."""

import logging
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import wait

from dbcluster.db.queue import Job
from dbcluster.errors import MachineError
from dbcluster.runtime.memory import readable
from dbcluster.service.child_handle import Child
from dbcluster.service.messages import Ended
from dbcluster.service.queue_session import QueueSession, UnreachableError
from dbcluster.service.settings import Settings
from dbcluster.service.time_left import TimeLeft

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
_WATCH_SECONDS = 0.05
_RENEW_SECONDS = 0.2
_MOST_FAILED_STARTS = 3


class Lane:
    def __init__(self, settings: Settings, queue: QueueSession, warms_up: bool) -> None:
        self._settings, self._queue, self._warms_up = settings, queue, warms_up
        self.child: Child | None = None
        self.is_stopping = False
        self._busy_since: float | None = None
        self._failed_starts = 0
        self._resting_until = 0.0

    @property
    def is_busy(self) -> bool:
        return self._busy_since is not None

    def busy_seconds(self) -> float:
        return 0.0 if (since := self._busy_since) is None else time.monotonic() - since

    def resident_bytes(self) -> int:
        return child.resident_bytes() if (child := self.child) else 0

    def may_claim(self) -> bool:
        return bool(self.child and self.child.is_ready) and time.monotonic() > self._resting_until

    def tend_child(self) -> Child:
        """Start one, or replace one that has died."""
        if self.child and not self.child.has_died:
            was_ready = self.child.is_ready
            if death := self.child.listen():
                log.warning("%s", death.cause)
                self._failed_starts = 0 if was_ready else self._failed_starts + 1
            elif self.child.is_ready:
                self._failed_starts = 0
        if self._failed_starts >= _MOST_FAILED_STARTS:
            raise MachineError("the compute process cannot start. The log above has the cause.")
        if not self.child or self.child.has_died:
            self.child = Child(self._settings, self._warms_up)
        return self.child

    def close(self) -> None:
        if self.child:
            self.child.kill()
        self.child = None

    def run(self, job: Job) -> None:
        """See one attempt through, and record how it ended."""
        assert self.child
        what = f"{job.algorithm if job.task == 'fit' else job.task} on {job.source!r}"
        log.info("job %d: %s for %r, attempt %d", job.id, what, job.owner, job.attempts)
        self._busy_since = time.monotonic()
        self.child.begin(job)
        # Renewals have a thread, so that the limits hold while the database is silent.
        with ThreadPoolExecutor(1) as renewer:
            ended = self._watch(self.child, job, renewer)
        if ended.outcome == "succeeded":
            log.info("job %d: succeeded in %.2f s", job.id, self.busy_seconds())
        else:
            self._record(self.child, job, ended)
        self._queue.done_with(job)
        self._busy_since = None

    def _watch(self, child: Child, job: Job, renewer: Executor) -> Ended:
        time_left = TimeLeft(job.expected_seconds or 0)
        renewed = time.monotonic()
        renewal: Future[bool] | None = None
        while True:
            wait([child.pipe], _WATCH_SECONDS)
            ended = child.listen()
            if ended and not (self.is_stopping and ended.outcome == "lost"):
                return ended
            if ended := self._reason_to_kill(job):
                child.kill()
                return ended
            if renewal and renewal.done():
                if not renewal.result():
                    return self._give_up(child)
                renewal = None
            seconds_left = time_left.update(child.advance, self.busy_seconds())
            if not renewal and time.monotonic() - renewed > _RENEW_SECONDS:
                renewed = time.monotonic()
                renewal = renewer.submit(self._renew, child, job, seconds_left)

    def _renew(self, child: Child, job: Job, seconds_left: float) -> bool:
        """False if the claim is lost."""
        try:
            return self._queue.renew(job, child.advance, seconds_left)
        except UnreachableError:
            return True  # no reason to give up a job

    def _reason_to_kill(self, job: Job) -> Ended | None:
        seconds, n_bytes = self._settings.time_limit_seconds, self._settings.memory_limit
        if self.is_stopping:
            return Ended("released", "its worker was stopped, so it went back in the queue")
        if self.busy_seconds() > seconds:
            return Ended(
                "failed",
                f"the job ran past the worker's limit of {seconds:g} s. "
                "Make it smaller, or raise the worker's --time-limit.",
            )
        if self.resident_bytes() > n_bytes:
            return Ended(
                "failed",
                f"the job outgrew the worker's memory limit of {readable(n_bytes)}. "
                "Use fewer rows or features, or raise the worker's --memory-limit.",
            )
        return None

    def _give_up(self, child: Child) -> Ended:
        """The child's own commit ends a claim too, so word of that is given a moment to arrive."""
        deadline = time.monotonic() + POLL_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            wait([child.pipe], left)
            if ended := child.listen():
                return ended
        child.kill()
        return Ended("lost", "it was cancelled, deleted or taken over")

    def _record(self, child: Child, job: Job, ended: Ended) -> None:
        """Tries for as long as the lease lasts. After that any worker takes the job back."""
        log.warning("job %d: attempt %d ended: %r", job.id, job.attempts, ended.cause)
        if ended.traceback:
            log.error("%s", ended.traceback)
        deadline = time.monotonic() + self._settings.lease_seconds
        while True:
            with suppress(UnreachableError):
                log.info("job %d: now %s", job.id, self._queue.record(job, child.advance, ended))
                break
            if self.is_stopping or time.monotonic() > deadline:
                break
            time.sleep(POLL_SECONDS)
        if ended.outcome == "lost" and not child.has_died:
            # A passing trouble with the database must not use up the attempts at once.
            self._resting_until = time.monotonic() + 2 * job.attempts - 1
