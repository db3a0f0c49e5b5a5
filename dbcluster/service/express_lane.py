"""Runs small jobs in a second child process while the main lane is held up.

Both children share the worker's memory limit, and the main lane's job always comes first. A job
that has to leave the express lane goes back in the queue, at no cost in attempts.
"""

import logging
import time
from contextlib import suppress
from dataclasses import replace

from dbcluster.db.queue import Job
from dbcluster.errors import DbclusterError
from dbcluster.service.child_handle import Child
from dbcluster.service.lane import Lane
from dbcluster.service.messages import Ended
from dbcluster.service.queue_session import QueueSession, UnreachableError
from dbcluster.service.settings import Settings

log = logging.getLogger(__name__)

HELD_UP_SECONDS = 2  # that the main lane's job has run, before this lane opens
SMALL_SECONDS = 5  # the most that a small job is expected to take
OVERSTAY_SECONDS = 20  # after which a job was not small after all
PUT_OFF_SECONDS = 30  # before a job that had to leave may enter again
_LOOK_SECONDS = 0.2
_MOST_THREADS = 2


class ExpressLane(Lane):
    def __init__(self, settings: Settings, queue: QueueSession, main: Lane) -> None:
        own = replace(settings, threads=min(settings.threads, _MOST_THREADS), dask_address=None)
        super().__init__(own, queue, warms_up=False)
        self._main = main
        self._put_off_until: dict[int, float] = {}
        self._job_in_the_way: Job | None = None

    def serve(self) -> None:
        """Until it is told to stop. It has a thread of its own."""
        try:
            while not self.is_stopping:
                if job := self._next_job():
                    self.run(job)
                else:
                    time.sleep(_LOOK_SECONDS)
        except DbclusterError as error:
            log.error("small jobs will now wait their turn: %s", error)
        finally:
            self.close()

    def _next_job(self) -> Job | None:
        if not self._main.is_busy or not self._has_room():
            self.close()
        elif self._main.busy_seconds() > HELD_UP_SECONDS:
            with suppress(UnreachableError):
                if self.child or self._queue.has_job(SMALL_SECONDS, self._put_off()):
                    self.tend_child()
                if self.may_claim():
                    return self._queue.poll(True, SMALL_SECONDS, self._put_off())
        return None

    def _has_room(self) -> bool:
        """A child that is yet to start is taken to need what the main one did."""
        main = self._main.child
        own = self.resident_bytes() or (main.bytes_at_start if main else 0)
        return self._main.resident_bytes() + own <= self._settings.memory_limit

    def _put_off(self) -> list[int]:
        return [job for job, until in self._put_off_until.items() if until > time.monotonic()]

    def _renew(self, child: Child, job: Job, seconds_left: float) -> bool:
        with suppress(UnreachableError):
            is_slow = self.busy_seconds() > OVERSTAY_SECONDS or self._queue.is_blocked(job)
            if is_slow and self._queue.has_job(SMALL_SECONDS, self._put_off()):
                self._job_in_the_way = job
        return super()._renew(child, job, seconds_left)

    def _reason_to_kill(self, job: Job) -> Ended | None:
        if ended := super()._reason_to_kill(job):
            return ended
        if not self._has_room():
            cause = "it did not fit in memory beside a longer job"
        elif job is self._job_in_the_way:
            cause = "it was holding up smaller jobs"
        else:
            return None
        still_put_off = {each: self._put_off_until[each] for each in self._put_off()}
        self._put_off_until = still_put_off | {job.id: time.monotonic() + PUT_OFF_SECONDS}
        return Ended("released", f"{cause}, so it went back in the queue")
