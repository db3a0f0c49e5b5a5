"""Stores a run, so that readers see all of it or none."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg.errors import ForeignKeyViolation
from sqlalchemy import Connection, Engine, text

from dbcluster.db.connect import DATABASE_ERRORS, driver_error
from dbcluster.db.input.keys import Keys
from dbcluster.db.queue import ClaimLostError, Job, attempt_transaction, end_attempt, hold_claim
from dbcluster.db.results.copy import Columns, Rows, write_table

Tables = Mapping[str, Rows | Columns]


class PartsLostError(Exception):
    """The server crashed between committing a part and flushing it."""


def write_label_part(engine: Engine, job: Job, part: int, keys: Keys, labels: Columns) -> None:
    """Commit some labels, once however often it is called. No view shows them before the run."""
    with attempt_transaction(engine, job) as connection:
        # The run's own commit flushes this one too, and checks that it is there.
        connection.execute(text("SET LOCAL synchronous_commit = off"))
        marked = connection.execute(
            text("""
                INSERT INTO dbcluster_private.label_parts VALUES (:id, :part) ON CONFLICT DO NOTHING
            """),
            {"id": job.id, "part": part},
        )
        if marked.rowcount:
            write_table(connection, "labels", job.id, _key_column(keys) | dict(labels))
        hold_claim(connection, job)


@contextmanager
def finishing(engine: Engine, job: Job, n_parts: int) -> Iterator[Connection]:
    """The transaction that makes the run appear and the job succeed."""
    try:
        with attempt_transaction(engine, job) as connection:
            yield connection
            count = "SELECT count(*) FROM dbcluster_private.label_parts WHERE run_id = :id"
            n_found = connection.scalar(text(count), job.claim)
            connection.execute(
                text("""
                    UPDATE dbcluster_private.runs SET finished_at = clock_timestamp()
                    WHERE run_id = :id
                """),
                job.claim,
            )
            if not end_attempt(connection, job, "succeeded", None):
                raise ClaimLostError
            if n_found != n_parts:
                raise PartsLostError("the database lost some of the labels in a crash")
    except DATABASE_ERRORS as error:
        if isinstance(driver_error(error), ForeignKeyViolation):  # the job or its base is gone
            raise ClaimLostError from None
        raise


def write_tables(connection: Connection, job: Job, tables: Tables) -> None:
    for table, content in tables.items():
        write_table(connection, table, job.id, content)


def refresh_statistics(connection: Connection) -> None:
    """The planner takes a run that it has not seen for one cluster, which ruins joins to many."""
    connection.execute(
        text("""
            ANALYZE (SKIP_LOCKED)
                dbcluster_private.runs (run_id, model), dbcluster_private.models (model),
                dbcluster_private.clusters (run_id, cluster, segment_id),
                dbcluster_private.segments (model, segment_id)
        """)
    )


def _key_column(keys: Keys) -> dict[str, NDArray[Any]]:
    if keys.kind == "uuid":
        digits = keys.values.tobytes().replace(b"-", b"").decode()
        return {"key_uuid": np.frombuffer(bytes.fromhex(digits), "V16")}
    return {"key_int" if keys.kind == "int" else "key_text": keys.values}
