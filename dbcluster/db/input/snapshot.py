"""Reads and keeps the input that a job captured when it was inserted."""

from collections.abc import Callable, Iterable
from typing import Any

import psycopg
from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, Engine, text

from dbcluster.db.connect import driver
from dbcluster.db.input.chunks import RawChunk, Slot
from dbcluster.db.input.source import Input
from dbcluster.db.input.wire import MalformedInputError
from dbcluster.db.queue import Job, attempt_transaction, hold_claim
from dbcluster.errors import InputError

_LAYOUT = TypeAdapter(list[Slot])

# A raw chunk whose bytes may lie on disk.
KeptChunk = list[memoryview | None]


def parse_layout(layout: object) -> list[Slot]:
    try:
        slots = _LAYOUT.validate_python(layout)
    except ValidationError:
        raise MalformedInputError("its list of columns is invalid") from None
    roles = [slot.role for slot in slots]
    keyed = roles[:1] == ["key"] and not {"key", "pair"} & set(roles[1:])
    if not keyed and roles != ["pair", "pair", "feature"]:
        raise MalformedInputError("its list of columns is invalid")
    return slots


def open_snapshot(engine: Engine, job: Job, job_id: int) -> Input:
    """The snapshot of `job_id`, which for a cut is the tree's job."""
    with attempt_transaction(engine, job) as connection:
        sealed = connection.execute(
            text("""
                SELECT layout, n_rows, n_chunks, stored.*
                FROM dbcluster_private.inputs, LATERAL (
                    SELECT array_agg(chunk ORDER BY chunk) AS numbers,
                        sum(coalesce(pg_column_size(keys), 0) + coalesce(pg_column_size(numbers), 0)
                            + coalesce(pg_column_size(texts), 0)
                            + coalesce(pg_column_size(vectors), 0)) AS n_bytes
                    FROM dbcluster_private.chunks WHERE job_id = :job_id
                ) AS stored
                WHERE job_id = :job_id
            """),
            {"job_id": job_id},
        ).first()
    if sealed is None:
        raise _deleted(job_id)
    parts = sealed.numbers or []
    if len(parts) != sealed.n_chunks or bool(parts) != bool(sealed.n_rows):
        raise MalformedInputError("its chunks are not all there")

    n_chunks = sealed.n_chunks

    def read(numbers: Iterable[int], receive: Callable[[RawChunk], None]) -> None:
        with attempt_transaction(engine, job) as connection:
            expect_chunks(driver(connection), n_chunks)
            for number in numbers:
                receive(_fetch_chunk(connection, job_id, number))

    layout = parse_layout(sealed.layout)
    return Input(layout, parts, read, sealed.n_rows, sealed.n_bytes or 0, is_counted=True)


def expect_chunks(connection: psycopg.Connection[Any], n_chunks: int) -> None:
    """Spares the server a page fault for each page of each chunk, which is a third of its work.

    Once glibc has freed one large block, it keeps smaller ones for reuse.
    """
    if n_chunks > 8:
        connection.execute("SELECT octet_length(repeat(repeat('.', 4000), 3000))")


def _fetch_chunk(connection: Connection, job_id: int, number: int) -> RawChunk:
    query = """
        SELECT array_send(keys), array_send(numbers), array_send(texts), array_send(vectors)
        FROM dbcluster_private.chunks WHERE job_id = %s AND chunk = %s
    """
    row = driver(connection).execute(query, (job_id, number), binary=True).fetchone()
    if row is None:
        raise _deleted(job_id)
    return RawChunk(*row)


def _deleted(job_id: int) -> InputError:
    return InputError(f"the input of run {job_id} was deleted. Fit the tree again.")


def keep_snapshot(connection: Connection, job: Job, chunks: list[KeptChunk], n_rows: int) -> None:
    """Store what a direct read saw, as if it had been captured."""
    cursor = driver(connection).cursor()
    with cursor.copy("COPY dbcluster_private.chunks FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(["int8", "int4", *["bytea"] * 4])  # the bytes are the arrays' wire form
        for number, chunk in enumerate(chunks):
            copy.write_row((job.id, number, *chunk))
    hold_claim(connection, job)  # the job's row comes first, as it does for cancel()
    cursor.execute(
        "UPDATE dbcluster_private.inputs SET n_rows = %s, n_chunks = %s WHERE job_id = %s",
        (n_rows, len(chunks), job.id),
    )
