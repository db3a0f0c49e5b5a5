"""The command `demo`: clusters generated customers on a throwaway server, and shows the results."""

import shlex
import signal
from contextlib import suppress
from pathlib import Path

from dbcluster import terminal
from dbcluster.client.database import connect
from dbcluster.db.connect import driver
from dbcluster.embedded import Server
from dbcluster.local_service import local_service

CUSTOMERS = (Path(__file__).parent / "customers.sql").read_text()


def run_demo(keep: bool, output: Path) -> None:
    with local_service(terminal.say) as (server, url), connect(url) as db:
        with db.engine.begin() as connection:
            driver(connection).execute(CUSTOMERS.encode())
        terminal.say(
            "Clustering 5,000 generated customers. In SQL that is:\n\n"
            "    CALL dbcluster.run('customers', model => 'rfm');\n"
        )
        run = db.run("customers", model="rfm")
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
