"""A throwaway PostgreSQL for the demo, the tests and the benchmarks."""

import asyncio
import fcntl
import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs
import rattler

from dbcluster.errors import InputError

DEFAULT_MAJOR = 18


@dataclass(frozen=True)
class Server:
    """A server that listens only on a unix socket in its private `folder`."""

    binaries: Path
    folder: Path

    def url(self, user: str = "postgres", database: str = "postgres") -> str:
        return f"postgresql://{user}@/{database}?host={quote(str(self.folder))}"

    def start(self) -> None:
        log = self.folder / "server.log"
        try:
            self._run("pg_ctl", "start", "--wait", "--log", str(log))
        except InputError as error:  # the log is about to be deleted with its folder
            logged = log.read_text(errors="replace")[-1000:] if log.exists() else ""
            raise InputError(f"{error}\n{logged}".strip()) from None

    def stop(self, mode: str = "fast") -> None:
        if not (self.folder / "data" / "postmaster.pid").exists():
            return
        try:
            self._run("pg_ctl", "stop", "--wait", "--timeout", "20", "--mode", mode)
        except InputError:
            self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def create(self, settings: dict[str, str]) -> None:
        self._run(
            "initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C",
            "--no-sync",
        )  # fmt: skip
        private = {"listen_addresses": "", "unix_socket_directories": str(self.folder)}
        with (self.folder / "data" / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in (settings | private).items())

    def _run(self, program: str, *arguments: str) -> None:
        finished = subprocess.run(
            [self.binaries / program, *arguments],
            env={"PGDATA": str(self.folder / "data"), "PATH": os.defpath, "LC_ALL": "C"},
            cwd=self.folder,
            capture_output=True,
            text=True,
            start_new_session=True,  # Ctrl-C is for us; we stop the server in good order
            **server_account(),
        )
        if finished.returncode:
            raise InputError(
                f"the embedded PostgreSQL's {program} failed: {finished.stderr.strip()}\n"
                "Set DBCLUSTER_PG_BIN to the bin folder of a working PostgreSQL 15 or later."
            )


@contextmanager
def embedded_server(
    major: int = DEFAULT_MAJOR, extension: str = "", **settings: str
) -> Iterator[Server]:
    """Run a new, empty server, and delete it afterwards. It has pgvector, and `extension`."""
    binaries = postgres_binaries(major, extension)
    # Not $TMPDIR: a socket's path must be short, and the server's account must reach it.
    with tempfile.TemporaryDirectory(prefix="dbcluster-", dir="/tmp") as folder:
        if account := server_account():
            os.chown(folder, account["user"], account["group"])
        server = Server(binaries, Path(folder))
        server.create(settings)
        try:
            server.start()
            yield server
        finally:
            server.stop()


def server_account() -> dict[str, Any]:
    """Arguments for `subprocess` that leave root behind, as PostgreSQL demands."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def postgres_binaries(major: int = DEFAULT_MAJOR, extension: str = "") -> Path:
    """The folder of `DBCLUSTER_PG_BIN`, or of a PostgreSQL that is downloaded on first use."""
    if local := os.environ.get("DBCLUSTER_PG_BIN"):
        if not (Path(local) / "initdb").exists():
            raise InputError(
                f"DBCLUSTER_PG_BIN is {local}, which has no initdb. "
                "Name PostgreSQL's bin folder, or unset it to have one downloaded."
            )
        return Path(local).resolve()

    # Root's own cache is out of the server account's reach.
    as_root = os.geteuid() == 0
    cache = (platformdirs.site_cache_path if as_root else platformdirs.user_cache_path)("dbcluster")
    prefix = cache / f"postgresql-{major}-{extension}".rstrip("-")
    previous_umask = os.umask(0o022)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / "complete").exists():
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_download(major, extension, prefix, cache))
                (prefix / "complete").touch()
    finally:
        os.umask(previous_umask)
    return prefix / "bin"


async def _download(major: int, extension: str, prefix: Path, cache: Path) -> None:
    try:
        packages = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {major}.*", "pgvector", *extension.split()],
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(packages, prefix, cache_dir=cache / "packages", show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise InputError(
            f"could not download PostgreSQL {major}: {error}\n"
            "Check the network, or set DBCLUSTER_PG_BIN to the bin folder of a local PostgreSQL."
        ) from error
