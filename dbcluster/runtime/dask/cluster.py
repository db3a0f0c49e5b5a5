"""One job's connection to a Dask scheduler."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from dbcluster.errors import MachineError
from dbcluster.runtime.dask.task import Task

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60

MakeTask = Callable[[Callable[..., Any]], Task]


class Cluster:
    """A task's result is never changed, so Dask can compute it again if its worker is lost."""

    def __init__(self, client: Client, address: str, make_task: MakeTask) -> None:
        self._client, self._address, self._make_task = client, address, make_task

    def thread_count(self) -> int:
        return sum(self._client.nthreads().values())

    def submit(self, work: Callable[..., Any], *futures: Future) -> Future:
        """`work` on the results of `futures`."""
        key = f"dbcluster-{uuid4().hex}"
        return self._client.submit(self._make_task(work), *futures, key=key)

    def fetch(self, futures: Sequence[Future]) -> list[Any]:
        for future in futures:
            self._await(future)
        return self._client.gather(list(futures))

    def _await(self, future: Future) -> None:
        last_seen = time.monotonic()
        while True:
            with suppress(TimeoutError):
                future.exception(timeout=1)
                return
            if self.thread_count():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > NO_WORKER_SECONDS:
                raise MachineError(
                    f"the Dask scheduler at {self._address} has had no worker for "
                    f"{NO_WORKER_SECONDS} s. Start some, then submit the job again."
                )


@contextmanager
def connect(address: str, make_task: MakeTask) -> Iterator[Cluster]:
    """When it ends, the scheduler forgets the job's tasks and frees their memory."""
    try:
        with _client(address) as client:
            yield Cluster(client, address, make_task)
    except KilledWorker:
        raise MachineError(
            "Dask workers kept dying in this job. Check their logs, and that each has enough "
            "memory and the dbcluster package."
        ) from None
    except (OSError, CancelledError):
        raise MachineError(
            f"the Dask scheduler at {address} cannot be reached. Start it, or "
            "run the worker without --dask, then submit the job again."
        ) from None


class _TidyClient(Client):  # type: ignore[misc]
    """Closes itself if it cannot connect.

    Left to the garbage collector, it could be closed while the next one starts, and deadlock.
    """

    def start(self, **settings: Any) -> None:
        try:
            super().start(**settings)
        except BaseException:
            self.close()
            self._loop_runner.stop()  # close() skips its thread after a refused connection
            raise


def _client(address: str) -> Client:
    try:
        return _TidyClient(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:  # the latter for tls:// with no certificates
        raise MachineError(
            f"the worker's --dask address cannot be used ({error}). Write it as tcp://host:port, "
            "or as tls://host:port with certificates in Dask's configuration."
        ) from None
