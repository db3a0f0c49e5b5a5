"""The worker's parent process. It claims jobs for its main lane, and stays light itself."""

import logging
import math
import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import wait

from dbcluster.db.queue import Job
from dbcluster.runtime.memory import readable
from dbcluster.service.express_lane import ExpressLane
from dbcluster.service.idle_compiler import IdleCompiler
from dbcluster.service.lane import POLL_SECONDS, Lane
from dbcluster.service.queue_session import QueueSession, UnreachableError
from dbcluster.service.settings import Settings

log = logging.getLogger(__name__)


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
        self._main = Lane(settings, self._queue, warms_up=not settings.once)
        self._express = ExpressLane(settings, self._queue, self._main)
        self._compiler = IdleCompiler(settings)

    def stop(self) -> None:
        self._main.is_stopping = self._express.is_stopping = True

    def run(self) -> None:
        worker = self._queue.worker
        limit = readable(worker.memory_limit)
        log.info("worker %s is warming up: %d threads, %s", worker.name, worker.threads, limit)
        express = threading.Thread(target=self._express.serve)
        express.start()
        try:
            while not self._main.is_stopping:
                if job := self._next_job():
                    self._compiler.pause()
                    self._main.run(job)
        finally:
            self.stop()
            self._compiler.pause()
            self._main.close()
            express.join()
            with suppress(UnreachableError):
                self._queue.retire()
            log.info("worker stopped")

    def _next_job(self) -> Job | None:
        """Claim a job, or wait a moment for one."""
        was_ready = self._main.child and self._main.child.is_ready
        child = self._main.tend_child()
        if child.is_ready and not was_ready:
            log.info("ready for jobs")
        may_claim = self._main.may_claim()
        # An open express lane may have a job, or be about to hand one back.
        is_idle = may_claim and not self._express.child
        self._queue.doorbell.reset()
        with suppress(UnreachableError):
            if job := self._queue.poll(may_claim):
                return job
            if is_idle and self._settings.once:
                self.stop()
                return None
        if is_idle:
            self._compiler.tend(self._settings.memory_limit - child.resident_bytes())
        wait([child.pipe, *self._queue.doorbell.sockets()], POLL_SECONDS)
        return None
