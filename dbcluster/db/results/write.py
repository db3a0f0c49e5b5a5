"""Stores a run, so that readers see all of it or none."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from psycopg.errors import ForeignKeyViolation
from sqlalchemy import Connection, Engine, text

from dbcluster.db.connect import DATABASE_ERRORS, driver_error
from dbcluster.db.queue import ClaimLostError, Job, attempt_transaction, end_attempt
from dbcluster.db.results.copy import Columns, Rows, write_table
from dbcluster.db.results.keysets import Slots, are_stored

Tables = Mapping[str, Rows | Columns]

# They have no foreign key, so they can be written before the run's own row.
LARGE_TABLES = "anchors", "excluded_rows", "nodes", "profiles", "projections"


class KeysLostError(Exception):
    """The server lost keys that it had committed."""


@contextmanager
def finishing(engine: Engine, job: Job, slots: Slots) -> Iterator[Connection]:
    """The transaction that makes the run appear and the job succeed."""
    try:
        with attempt_transaction(engine, job) as connection:
            yield connection
            is_whole = are_stored(connection, job, slots)
            connection.execute(text("SELECT dbcluster_private.refresh_statistics()"))
            connection.execute(
                text("""
                    UPDATE dbcluster_private.runs SET finished_at = clock_timestamp()
                    WHERE run_id = :id
                """),
                job.claim,
            )
            if not end_attempt(connection, job, "succeeded", None):
                raise ClaimLostError
            if not is_whole:
                raise KeysLostError("the database lost some of the keys in a crash")
    except DATABASE_ERRORS as error:
        if isinstance(driver_error(error), ForeignKeyViolation):  # the job or its base is gone
            raise ClaimLostError from None
        raise
    _set_hint_bits(engine, job, slots)


def write_tables(connection: Connection, job: Job, tables: Tables) -> None:
    for table, content in tables.items():
        write_table(connection, table, job.id, content)


def _set_hint_bits(engine: Engine, job: Job, slots: Slots) -> None:
    """The first to read a committed row marks it so. After a checkpoint, on a server with
    checksums, that copies its whole page to the WAL, which would double the run's."""
    query = text("""
        SELECT (SELECT count(present) FROM dbcluster_private.label_blocks WHERE run_id = :id),
            (SELECT count(present) FROM dbcluster_private.current_blocks WHERE run_id = :id
                AND model = :model),
            (SELECT count(present) FROM dbcluster_private.key_blocks WHERE keyset = :keyset)
    """)
    with suppress(*DATABASE_ERRORS), attempt_transaction(engine, job) as connection:
        connection.execute(query, {"id": job.id, "model": job.model, "keyset": slots.keyset})
