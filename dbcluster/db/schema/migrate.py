"""Installs and upgrades the schema: the new Alembic revisions, and then all of sql/."""

import json
import re
import threading
import time

import psycopg
from alembic import command
from alembic.config import Config
from psycopg import sql
from sqlalchemy import Connection, Engine, text

from dbcluster.db.connect import DATABASE_ERRORS, driver, driver_error
from dbcluster.db.schema import all_relations, installation
from dbcluster.errors import InputError

_MIGRATION_LOCK = 0x6462636C7573  # "dbclus"
_ALEMBIC_LOCK = threading.Lock()  # Alembic keeps its connection in a global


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
    # Functions take their search_path from here.
    driver(connection).execute("""
        SET LOCAL search_path = pg_catalog, dbcluster_private, pg_temp;
        SET LOCAL client_min_messages = warning;
        SET LOCAL statement_timeout = 0;
    """)
    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    installation.require_owner(connection)
    if found := installation.installed(connection):
        found.refuse_if_newer()
    else:
        _create_schema(connection)

    # Whoever migrates, be it a superuser, new objects belong to the role that has the old ones.
    driver(connection).execute("""
        SELECT set_config('role', pg_get_userbyid(nspowner), true)
        FROM pg_namespace WHERE nspname = 'dbcluster_private'
    """)
    if found and found.is_current:
        changed = _repair_grants(connection)
    else:
        _upgrade(connection)
        changed = True
    connection.execute(text("SELECT follow_roles()"))
    return changed


def _upgrade(connection: Connection) -> None:
    execute = driver(connection).execute
    scripts = [path.read_bytes() for path in installation.SQL_FILES]
    views = re.findall(r"CREATE OR REPLACE VIEW \w+\.(\w+)", b"".join(scripts).decode())
    execute(all_relations.TAKE_LOCKS)
    execute(sql.SQL(all_relations.DETACH_VIEWS_AND_POLICIES).format(views=views))
    execute(all_relations.SET_REPLICA_IDENTITIES)

    config = Config(
        attributes={
            "connection": connection,
            "after_revision": lambda **_: execute(all_relations.SET_REPLICA_IDENTITIES),
        }
    )
    config.set_main_option("script_location", str(installation.MIGRATIONS).replace("%", "%%"))
    with _ALEMBIC_LOCK:
        command.upgrade(config, "head")
    for script in scripts:
        execute(script)
    _declare(connection)


def _repair_grants(connection: Connection) -> bool:
    """A restore can leave them out, or add the new owner's default privileges. Blocks no reader."""
    privileges = text("SELECT * FROM privileges()")
    before = set(connection.execute(privileges))
    with connection.begin_nested() as savepoint:
        for path in installation.SQL_FILES:
            if path.stem.endswith(("_roles", "_grants")):
                driver(connection).execute(path.read_bytes())
        changed = set(connection.execute(privileges)) != before
        if not changed:
            savepoint.rollback()
    return changed


def _create_schema(connection: Connection) -> None:
    if not connection.scalar(text("SELECT has_database_privilege(current_database(), 'CREATE')")):
        raise InputError(
            "this login may not create schemas in the database. Log in as the database's owner, "
            "or have it grant you CREATE on the database."
        )
    connection.execute(text("CREATE SCHEMA IF NOT EXISTS dbcluster_private"))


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
        text("INSERT INTO algorithms SELECT * FROM jsonb_each(CAST(:traits AS jsonb))"),
        {"traits": json.dumps(installation.algorithm_traits())},
    )
    connection.execute(
        text("INSERT INTO installation VALUES (:release, :checksum)"),
        {"release": installation.RELEASE, "checksum": installation.checksum()},
    )
