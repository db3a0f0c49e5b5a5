"""Imports the dashboard into a real Superset, twice, and checks its charts in Chromium."""

import argparse
import hashlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import platformdirs
import psycopg

from dashboards.history import MODELS, make_history
from dbcluster.db.connect import open_engine
from dbcluster.db.schema.migrate import migrate
from dbcluster.embedded import embedded_server
from dbcluster.service.background import background_worker

_SUPERSET = Path(__file__).parent / "superset"
_PLAYWRIGHT = "playwright==1.66.1"


def check(screenshots: Path) -> None:
    programs = _install_superset()
    environment = os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "SUPERSET_PASSWORD": secrets.token_urlsafe(),
        "SUPERSET_SECRET_KEY": secrets.token_hex(),
        "DBCLUSTER_READER_PASSWORD": "",  # the embedded server's private socket needs none
    }

    def run(module: str, *arguments: str | Path) -> None:
        command = [programs / "python", "-m", module, *arguments]
        if subprocess.run(command, env=environment).returncode:
            sys.exit(f"{module} failed. See superset.log and the screenshots in {screenshots}")

    screenshots.mkdir(parents=True, exist_ok=True)
    with (
        _superset(environment, screenshots / "superset.log") as superset,
        _database() as (database, worker),
    ):
        urlopen(f"{superset}/health").close()  # its first start can take minutes
        run("dashboards.install", superset, database)
        run("dashboards.install", superset, database)
        run("dashboards.browse", superset, database, str(worker), screenshots, *MODELS)
    print(f"Screenshots are in {screenshots}")


def _install_superset() -> Path:
    requirements = _SUPERSET / "requirements.txt"
    pins = hashlib.sha256(requirements.read_bytes() + _PLAYWRIGHT.encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("dbcluster") / f"superset-{pins}"
    if not (folder / "complete").exists():
        print(f"Installing Superset in {folder}", flush=True)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        pip = folder / "bin" / "pip"
        subprocess.run([pip, "install", "--quiet", "-r", requirements, _PLAYWRIGHT], check=True)
        (folder / "complete").touch()
    return folder / "bin"


@contextmanager
def _superset(environment: dict[str, str], log: Path) -> Iterator[str]:
    """Superset's URL. It inherits a listening socket, so requests wait until it is up."""
    with (
        tempfile.TemporaryDirectory() as home,
        log.open("w") as output,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = subprocess.Popen(
            [_SUPERSET / "start.sh", f"fd://{listener.fileno()}"],
            env=environment | {"SUPERSET_HOME": home},
            pass_fds=[listener.fileno()],
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        listener.close()
        try:
            yield url
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def _database() -> Iterator[tuple[str, int]]:
    """A reader's URL for a database with a history, and the process id of its live worker."""
    with embedded_server() as server:
        with psycopg.connect(server.url(), autocommit=True) as admin:
            admin.execute("CREATE ROLE shop LOGIN CREATEROLE")
            admin.execute("CREATE DATABASE shop OWNER shop")
        url = server.url("shop", "shop")
        migrate(open_engine(url))
        with (
            background_worker(url, log=server.folder / "worker.log") as worker,
            psycopg.connect(url, autocommit=True) as owner,
        ):
            owner.execute("CREATE ROLE superset LOGIN IN ROLE dbcluster_reader")
            finish = "CALL dbcluster.finish(%s::bigint)"
            make_history(owner, "superset", lambda run_id: owner.execute(finish, [run_id]))
            yield server.url("superset", "shop"), worker.pid


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dashboards.check", description=__doc__)
    default = platformdirs.user_cache_path("dbcluster") / "screenshots"
    parser.add_argument("--screenshots", type=Path, default=default, help=f"default: {default}")
    arguments = parser.parse_args()
    if sys.version_info >= (3, 13):
        sys.exit("Superset 6.1 does not install on Python 3.13 or later. Use 3.11 or 3.12.")
    if not shutil.which("chromium"):
        sys.exit("There is no `chromium` on PATH. Install it, or link your browser to that name.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are stopped
    check(arguments.screenshots)


if __name__ == "__main__":
    main()
