"""Runs the client's SQL, each call in a short transaction of its own."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg import sql
from psycopg.abc import Params
from psycopg.rows import dict_row
from sqlalchemy import Engine

from dbcluster.client.errors import BadRequestError, JobWarning, translate
from dbcluster.db.connect import DATABASE_ERRORS, driver, with_users_settings

if TYPE_CHECKING:
    from pandas import DataFrame

Connection = psycopg.Connection[Any]
Query = str | sql.Composed
Record = dict[str, Any]

# pandas would turn these into floats or objects wherever there is a NULL.
_NULLABLE_DTYPES = {"int2": "Int64", "int4": "Int64", "int8": "Int64", "bool": "boolean"}
_FLOAT_TYPES = {"float4", "float8"}


class Session:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @contextmanager
    def transaction(self, as_user: bool = False) -> Iterator[Connection]:
        """`as_user` keeps the login's own settings, so that a source reads as in its SELECT."""
        engine = with_users_settings(self.engine) if as_user else self.engine
        with translated_errors(), engine.begin() as connection:
            yield driver(connection)

    @contextmanager
    def autocommit(self) -> Iterator[Connection]:
        with translated_errors(), self.engine.connect() as connection:
            yield driver(connection.execution_options(isolation_level="AUTOCOMMIT"))

    def records(self, query: Query, arguments: Params | None = None) -> list[Record]:
        with self.transaction() as connection:
            return connection.cursor(row_factory=dict_row).execute(query, arguments).fetchall()

    def frame(self, query: Query, arguments: Params | None = None) -> "DataFrame":
        with self.transaction() as connection:
            return as_frame(connection.execute(query, arguments))

    def call(self, function: str, **arguments: Any) -> Any:
        """One of the functions in the schema dbcluster."""
        with self.transaction() as connection:
            return call(connection, function, arguments)


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except DATABASE_ERRORS as error:
        raise translate(error) from None
    except UnicodeEncodeError:
        raise BadRequestError("an argument is not UTF-8. Check its encoding.") from None


def call(connection: Connection, function: str, arguments: Mapping[str, Any]) -> Any:
    """The function's result. What the server has to say on the way becomes a Python warning."""
    named = (sql.SQL("{} => {}").format(sql.Identifier(n), v) for n, v in arguments.items())
    query = sql.SQL("SELECT {}({})").format(
        sql.Identifier("dbcluster", function), sql.SQL(", ").join(named)
    )
    notices: list[str] = []

    def note(notice: psycopg.errors.Diagnostic) -> None:
        notices.append(". ".join(filter(None, [notice.message_primary, notice.message_hint])))

    connection.add_notice_handler(note)
    try:
        [(result,)] = connection.execute(query)
    finally:
        connection.remove_notice_handler(note)
    for notice in notices:
        warnings.warn(notice, JobWarning, stacklevel=2)
    return result


def as_frame(cursor: psycopg.Cursor[Any]) -> "DataFrame":
    pd = require_pandas()
    rows, columns = cursor.fetchall(), cursor.description or []

    def series(position: int, type_name: str) -> Any:
        dtype = "float64" if type_name in _FLOAT_TYPES else _NULLABLE_DTYPES.get(type_name)
        return pd.Series([row[position] for row in rows], dtype=dtype)

    frame = pd.DataFrame({i: series(i, each.type_display) for i, each in enumerate(columns)})
    return frame.set_axis([each.name for each in columns], axis=1)


def require_pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise ImportError(
            'DataFrames need pandas. Install dbcluster with its extra "pandas".'
        ) from None
    return pandas
