"""Connections that also work through a transaction pooler."""

import re
from contextlib import suppress
from typing import Any, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Engine, create_engine, event, text
from sqlalchemy.exc import DBAPIError

from dbcluster.errors import InputError

DATABASE_ERRORS = (DBAPIError, psycopg.Error)

# For one job's reading or writing. More gain little, and would use up the server's connections.
MOST_CONNECTIONS = 4

_DEFAULTS = {
    "connect_timeout": "10",
    "fallback_application_name": "dbcluster",
    # A server that vanishes without a word is given up after a minute.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
# What psycopg and our SQL rely on, whatever a database or a role has as its default.
_PINNED_SETTINGS = """
    SET LOCAL DateStyle = ISO;
    SET LOCAL IntervalStyle = postgres;
    SET LOCAL extra_float_digits = 1;
    SET LOCAL bytea_output = hex;
    SET LOCAL array_nulls = on;
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL quote_all_identifiers = off;
    SET LOCAL row_security = on;
    SET LOCAL jit = off;
    SET LOCAL statement_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = 0;
"""
# What SQLAlchemy and JDBC put in a URL's scheme, which libpq does not know.
_OTHER_SCHEME = re.compile(r"^(jdbc:)?postgres(ql)?(\+\w+)?://")
# A password with a bare @ or / spills into the host or the database, which errors quote.
_SPILLED_PASSWORD = re.compile(r"\w+://[^@/]*[@/][^?]*@")


def open_engine(url: str) -> Engine:
    """An engine for a libpq URL. What the URL leaves out comes from libpq's PG* variables.

    Each of its transactions starts with `pin_settings`.
    """
    settings: dict[str, Any] = _DEFAULTS | _parse(url) | {"client_encoding": "utf8"}
    engine = create_engine(
        "postgresql+psycopg://",
        # Prepared statements would collide behind a pooler.
        creator=lambda: psycopg.connect(**settings, prepare_threshold=None),
        isolation_level="READ COMMITTED",
        max_overflow=-1,
        pool_pre_ping=True,
        hide_parameters=True,
    )
    event.listen(engine, "begin", pin_settings)
    return engine


def pin_settings(connection: Connection) -> None:
    """For this transaction only, as a pooler hands the session on. So not under autocommit."""
    session = driver(connection)
    if session.autocommit or connection.get_execution_options().get("keeps_settings"):
        return
    since_17 = "SET LOCAL transaction_timeout = 0" if session.info.server_version >= 170000 else ""
    connection.exec_driver_sql(_PINNED_SETTINGS + since_17)


def with_users_settings(engine: Engine) -> Engine:
    """The engine with nothing pinned, so that a submit sees just what the user's SELECT would."""
    return engine.execution_options(keeps_settings=True)


def _parse(url: str) -> dict[str, Any]:
    url = _OTHER_SCHEME.sub("postgresql://", url)
    # libpq's own message would quote the URL, password and all.
    with suppress(psycopg.ProgrammingError, UnicodeError):
        settings = conninfo_to_dict(url)
        has_valid_ports = re.fullmatch(r"[\d, ]*", str(settings.get("port", "")))
        if has_valid_ports and not _SPILLED_PASSWORD.match(url):
            return settings
    raise InputError(
        "the database URL is malformed. Write it as postgresql://user:password@host/database, "
        "with special characters percent-encoded."
    )


def login_of(url: str) -> str:
    engine = open_engine(url)
    with engine.connect() as connection:
        login = connection.exec_driver_sql("SELECT current_user").scalar_one()
    engine.dispose()
    return login


def end_sessions(connection: Connection, application_names: list[str]) -> None:
    """Of this login only, as it may end no other's."""
    connection.execute(
        text("""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND usename = session_user
              AND application_name = ANY (:names)
        """),
        {"names": application_names},
    )


def driver(connection: Connection) -> psycopg.Connection[Any]:
    """The psycopg connection underneath, for COPY, LISTEN and SQL that holds users' names."""
    return cast(psycopg.Connection[Any], connection.connection.driver_connection)


def driver_error(error: BaseException) -> psycopg.Error:
    return cast(psycopg.Error, error.orig if isinstance(error, DBAPIError) else error)


def may_pass(error: BaseException) -> bool:
    """Whether a retry could succeed, as after an outage, a full disk or a wait for a lock."""
    passing = psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout
    return isinstance(driver_error(error), passing)


def is_disconnection(error: BaseException) -> bool:
    """Whether the server went away, as opposed to refusing a statement."""
    cause = driver_error(error)
    state = cause.sqlstate or "08"
    return isinstance(cause, psycopg.OperationalError) and state.startswith(("08", "57P"))


def explain_error(error: BaseException) -> str:
    """A database error's cause and remedy, without the SQL around them."""
    cause = driver_error(error)
    message = cause.diag.message_primary or " ".join(str(cause).split())
    hint = cause.diag.message_hint
    if isinstance(cause, psycopg.errors.CharacterNotInRepertoire):  # in a SQL_ASCII database
        hint = (
            "A name or a value is stored in another encoding. Rename it or leave it out, or "
            "cluster a view that passes it through convert()."
        )
    return f"{message}. {hint}" if hint else message
