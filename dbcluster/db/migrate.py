"""Installs and upgrades the schema."""

import json
import time

import psycopg
from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, Engine, text

from dbcluster.db import installation
from dbcluster.db.connect import DATABASE_ERRORS, driver, driver_error
from dbcluster.errors import InputError
from dbcluster.options import ALGORITHM_DISTANCES

_MIGRATION_LOCK = 0x6462636C7573  # "dbclus"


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


def _migrate(connection: Connection) -> bool:
    if driver(connection).info.server_version < 150000:
        raise InputError("dbcluster needs PostgreSQL 15 or later. Upgrade the server.")
    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    installation.require_owner(connection)
    if found := installation.installed(connection):
        found.refuse_if_newer()
        if found.is_current:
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
    config.set_main_option("script_location", str(installation.MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
    for path in installation.SQL_FILES:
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
        {"options": json.dumps(installation.option_schemas())},
    )
    connection.execute(
        text("INSERT INTO algorithms VALUES (:name, :distances)"),
        [{"name": name, "distances": usable} for name, usable in ALGORITHM_DISTANCES.items()],
    )
    connection.execute(
        text("INSERT INTO installation VALUES (:release, :checksum)"),
        {"release": installation.RELEASE, "checksum": installation.checksum()},
    )
