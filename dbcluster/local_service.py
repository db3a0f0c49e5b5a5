"""The whole service on a throwaway server. `dbcluster.local()` runs this module as a process."""

import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dbcluster.db.connect import open_engine
from dbcluster.db.schema.migrate import migrate
from dbcluster.embedded import Server, embedded_server
from dbcluster.errors import DbclusterError
from dbcluster.service.background import background_worker


@contextmanager
def local_service(say: Callable[[str], None]) -> Iterator[tuple[Server, str]]:
    """The server, and the URL of a database with a worker. Call it from the main thread."""
    # Leaves by an exception, so that the server and the worker are stopped.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _leave)
    say("Starting PostgreSQL. The first start downloads it.")
    with embedded_server() as server:
        admin = open_engine(server.url()).execution_options(isolation_level="AUTOCOMMIT")
        with admin.connect() as connection:
            connection.exec_driver_sql("CREATE ROLE demo LOGIN CREATEROLE")
            connection.exec_driver_sql("CREATE DATABASE demo OWNER demo")
        url = server.url("demo", "demo")
        migrate(open_engine(url))
        say("Starting a worker. The first start takes a while, to compile its kernels.")
        with background_worker(url, log=server.folder / "worker.log"):
            yield server, url


def _leave(*_: object) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):  # a second one must not stop the clean-up
        signal.signal(number, signal.SIG_IGN)
    sys.exit(1)


def _leave_with_parent(parent: int) -> None:
    """Its end of our input closes when it dies, unless a fork of it lives on."""
    while os.getppid() == parent and not select.select([sys.stdin], [], [], 1)[0]:
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    threading.Thread(target=_leave_with_parent, args=(os.getppid(),), daemon=True).start()
    try:
        with local_service(lambda step: print("step", step, flush=True)) as (_, url):
            print("ready", url, flush=True)
            threading.Event().wait()
    except DbclusterError as error:
        print("error", error, flush=True)


if __name__ == "__main__":
    main()
