"""The whole service on a throwaway server: migrate, start a worker, insert a job, show results."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import dedent, indent

from sqlalchemy import Engine

from dbcluster import terminal
from dbcluster.db import client
from dbcluster.db.connect import driver, open_engine
from dbcluster.db.schema.migrate import migrate
from dbcluster.embedded import Server, embedded_server
from dbcluster.report import write_report
from dbcluster.service.background import background_worker

CUSTOMERS = (Path(__file__).parent / "customers.sql").read_text()

_JOB = dedent("""\
    INSERT INTO dbcluster.jobs (source, features, model, options)
    VALUES ('customers', '{recency,orders,spend}', 'rfm', '{"describe": ["plan", "churned"]}')
    RETURNING id;
""")


def run_demo(keep: bool, output: Path) -> None:
    # Leaves by an exception, so that the server and the worker are stopped.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    terminal.say("Starting PostgreSQL. The first start downloads it.")
    with embedded_server() as server, _service(server) as url:
        engine = open_engine(url)
        terminal.say(f"Clustering 5,000 generated customers:\n\n{indent(_JOB, '    ')}")
        run_id = _cluster_customers(engine)
        terminal.show_run(client.summary(engine, run_id))
        write_report(engine, run_id, output)
        terminal.say(f"\nWrote the report to {output}")
        if keep:
            _stay_up(server, url)


@contextmanager
def _service(server: Server) -> Iterator[str]:
    admin = open_engine(server.url()).execution_options(isolation_level="AUTOCOMMIT")
    with admin.connect() as connection:
        connection.exec_driver_sql("CREATE ROLE demo LOGIN CREATEROLE")
        connection.exec_driver_sql("CREATE DATABASE demo OWNER demo")
    url = server.url("demo", "demo")
    migrate(open_engine(url))
    terminal.say("Starting a worker. The first start takes some seconds, to compile its kernels.")
    with background_worker(url, log=server.folder / "worker.log"):
        yield url


def _cluster_customers(engine: Engine) -> int:
    with engine.begin() as connection:
        driver(connection).execute(CUSTOMERS.encode())
        [(run_id,)] = driver(connection).execute(_JOB.encode())
    terminal.follow_with_bar(engine, run_id)
    return run_id


def _stay_up(server: Server, url: str) -> None:
    terminal.say(
        "\nThe server and its worker stay up until Ctrl-C, which deletes the database. "
        "In another terminal:\n\n"
        f"    {shlex.join([str(server.binaries / 'psql'), url])}\n"
        f"    export DBCLUSTER_URL={shlex.quote(url)}"
    )
    with suppress(KeyboardInterrupt):
        while True:
            signal.pause()
