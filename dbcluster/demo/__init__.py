"""The whole service on a throwaway server: migrate, start a worker, insert a job, show results."""

import shlex
import signal
from contextlib import suppress
from pathlib import Path
from textwrap import dedent, indent

from dbcluster import terminal
from dbcluster.client.database import connect
from dbcluster.db.connect import driver
from dbcluster.embedded import Server
from dbcluster.local_service import local_service

CUSTOMERS = (Path(__file__).parent / "customers.sql").read_text()

_JOB = dedent("""\
    INSERT INTO dbcluster.jobs (source, features, model, options)
    VALUES ('customers', '{recency,orders,spend}', 'rfm', '{"describe": ["plan", "churned"]}')
    RETURNING id;
""")


def run_demo(keep: bool, output: Path) -> None:
    with local_service(terminal.say) as (server, url), connect(url) as db:
        terminal.say(f"Clustering 5,000 generated customers:\n\n{indent(_JOB, '    ')}")
        with db.engine.begin() as connection:
            driver(connection).execute(CUSTOMERS.encode())
            [(run_id,)] = driver(connection).execute(_JOB.encode())
        run = db.get_run(run_id).wait()
        terminal.show_run(terminal.summary(run))
        run.report(output)
        terminal.say(f"\nWrote the report to {output}")
        if keep:
            _stay_up(server, url)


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
