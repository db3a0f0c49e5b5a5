"""Installs and upgrades the schema, and checks that it fits this code."""

import functools
import hashlib
import importlib.metadata
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from packaging.version import Version
from sqlalchemy import Connection, Engine, text

from dbcluster.db.connect import DATABASE_ERRORS, driver, driver_error
from dbcluster.errors import InputError
from dbcluster.options import ALGORITHM_DISTANCES, Options

RELEASE = importlib.metadata.version("dbcluster")

_PACKAGE = Path(__file__).parent.parent
# A wheel carries both folders inside the package; a checkout has them beside it.
_SCHEMA = _PACKAGE / "_schema" if (_PACKAGE / "_schema").is_dir() else _PACKAGE.parent
_MIGRATION_LOCK = 0x6462636C7573  # "dbclus"


@dataclass(frozen=True)
class Installation:
    revision: str
    release: str
    checksum: str


def migrate(engine: Engine, patience: float = 600) -> bool:
    """Bring the database up to this code, all at once or not at all. False if it already was."""
    deadline = time.monotonic() + patience
    while True:
        try:
            with engine.begin() as connection:
                return _migrate(connection)
        except DATABASE_ERRORS as error:
            busy = psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected
            if not isinstance(driver_error(error), busy):
                raise
            if time.monotonic() > deadline:
                raise InputError(
                    "a long query or transaction is using dbcluster's tables, so nothing was "
                    "changed. Let it end, then migrate again."
                ) from None
        time.sleep(1)


def installed(connection: Connection) -> Installation | None:
    if not connection.scalar(text("SELECT to_regclass('dbcluster_private.installation')")):
        return None
    row = connection.execute(
        text("""
            SELECT version_num, release, checksum
            FROM dbcluster_private.alembic_version, dbcluster_private.installation
        """)
    ).one()
    return Installation(*row)


def require_current(connection: Connection) -> Installation:
    found = installed(connection)
    if found is None:
        raise InputError('dbcluster is not installed in this database. Run "dbcluster migrate".')
    _refuse_newer(found)
    if found.checksum != _checksum():
        raise InputError('the database\'s schema does not match this code. Run "dbcluster migrate".')
    return found


def _migrate(connection: Connection) -> bool:
    if driver(connection).info.server_version < 150000:
        raise InputError("dbcluster needs PostgreSQL 15 or later. Upgrade the server.")
    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    if found := installed(connection):
        _refuse_newer(found)
        if found.checksum == _checksum():
            return False

    # A wait for a lock makes every later reader wait too, so it is kept short and retried.
    # Functions take their search_path from here.
    connection.exec_driver_sql("""
        SET LOCAL lock_timeout = '500ms';
        SET LOCAL client_min_messages = warning;
        SET LOCAL search_path = pg_catalog, dbcluster_private, pg_temp;
        CREATE SCHEMA IF NOT EXISTS dbcluster_private;
    """)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_SCHEMA / "migrations").replace("%", "%%"))
    command.upgrade(config, "head")
    for path in sorted(_SCHEMA.glob("sql/*.sql")):
        driver(connection).execute(path.read_bytes())
    _declare(connection)
    return True


def _declare(connection: Connection) -> None:
    connection.execute(
        text("""
            WITH options AS (DELETE FROM options), algorithms AS (DELETE FROM algorithms)
            DELETE FROM installation
        """)
    )
    connection.execute(
        text("INSERT INTO options SELECT * FROM jsonb_each(CAST(:options AS jsonb))"),
        {"options": json.dumps(_option_schemas())},
    )
    connection.execute(
        text("INSERT INTO algorithms VALUES (:name, :distances)"),
        [{"name": name, "distances": usable} for name, usable in ALGORITHM_DISTANCES.items()],
    )
    connection.execute(
        text("INSERT INTO installation VALUES (:release, :checksum)"),
        {"release": RELEASE, "checksum": _checksum()},
    )


def _refuse_newer(found: Installation) -> None:
    if found.revision not in _revisions() or Version(found.release) > Version(RELEASE):
        raise InputError(
            f"the database (dbcluster {found.release}, schema {found.revision}) is newer than this "
            f"code ({RELEASE}). Upgrade the dbcluster package."
        )


def _option_schemas() -> dict[str, Any]:
    return Options.model_json_schema()["properties"]


@functools.cache
def _revisions() -> set[str]:
    scripts = ScriptDirectory(str(_SCHEMA / "migrations"))
    return {script.revision for script in scripts.walk_revisions()}


@functools.cache
def _checksum() -> str:
    """Changes with anything that `migrate` installs."""
    declared = {name: field.json_schema_extra for name, field in Options.model_fields.items()}
    digest = hashlib.sha256(
        json.dumps([RELEASE, sorted(_revisions()), declared, ALGORITHM_DISTANCES]).encode()
    )
    for path in sorted(_SCHEMA.glob("sql/*.sql")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
