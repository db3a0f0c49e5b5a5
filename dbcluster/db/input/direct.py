"""Reads a job's source itself, over several connections that share one snapshot."""

import json
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, cast

import psycopg
from psycopg import sql
from sqlalchemy import Engine, Row, text

from dbcluster.db.connect import driver, may_pass
from dbcluster.db.input.chunks import RawChunk, Slot
from dbcluster.db.input.replica import await_source_server
from dbcluster.db.input.snapshot import expect_chunks, parse_layout
from dbcluster.db.input.source import Input
from dbcluster.db.queue import Job, attempt_name, attempt_transaction
from dbcluster.errors import InputError

Reader = psycopg.Connection[Any]

# With the source and its partitions as of that snapshot, and whether all are stored as plain heaps.
_EXPORT_SNAPSHOT = """
    WITH RECURSIVE family (id) AS (
        VALUES (CAST(%s AS oid))
        UNION
        SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = id
    )
    SELECT pg_export_snapshot(), array_agg(id)::text, bool_and(amname = 'heap')
    FROM family JOIN pg_class c ON c.oid = id LEFT JOIN pg_am am ON am.oid = relam
"""


@contextmanager
def open_direct(engine: Engine, source_engine: Engine, job: Job) -> Iterator[Input]:
    """The input can be read, and is the same each time, until this context ends."""
    with attempt_transaction(engine, job) as connection:
        attempt = attempt_name(connection, job)
    if source_engine is not engine:
        await_source_server(engine, source_engine, job)
    with _reader(source_engine, attempt) as leader:
        [(login,)] = leader.execute("SELECT current_user")
        # The locks come before the snapshot: TRUNCATE and a rewriting ALTER TABLE would leave an
        # older snapshot no rows to see. They also hold the source still while it is checked again.
        _lock(leader, _plan(engine, job, login))
        plan = _plan(engine, job, login)
        [(snapshot, tables, are_heaps)] = leader.execute(_EXPORT_SNAPSHOT, (plan.oid,))
        _lock(leader, plan)  # a partition may have been attached in between

        layout, n_rows = parse_layout(plan.layout), int(plan.expected_rows or 0)
        scan = _Scan(source_engine, attempt, snapshot, plan.settings, plan.query, _packed(layout))
        # With no key the rows are numbered, which takes a single scan.
        if job.key and plan.pages and are_heaps and _reads_page_ranges(leader, plan):
            step = max(1, int(plan.chunk_rows / plan.rows_per_page))
            parts = range(0, plan.pages + 1, step)
            read = scan.of_pages(parts, tables)
        else:
            parts, read = range(1), scan.of_everything(plan.chunk_rows)
        yield Input(layout, parts, read, n_rows, 8 * n_rows * len(layout), is_counted=False)


def _lock(leader: Reader, plan: Row[Any]) -> None:
    """Planning a query locks all that it reads. LOCK TABLE would need more rights."""
    leader.execute(f"{plan.query} LIMIT 0".encode())


def _reads_page_ranges(leader: Reader, plan: Row[Any]) -> bool:
    """Tries an empty range. Compressed TimescaleDB chunks refuse it, as do grants on columns."""
    try:
        with leader.transaction(force_rollback=True):
            leader.execute("SET LOCAL enable_seqscan = off")
            leader.execute(f"{plan.query} WHERE ctid >= '(0,0)' AND ctid < '(0,1)'".encode())
    except psycopg.Error as error:
        if may_pass(error):
            raise
        return False
    return True


def _packed(layout: list[Slot]) -> str:
    """The select list that makes a raw chunk of the query's rows."""
    used = {slot.channel for slot in layout}
    columns = {"keys": "key", "numbers": "numbers", "texts": "texts", "vectors": "vectors"}
    return ", ".join(
        f"array_send(array_agg({column}))" if channel in used else "NULL::bytea"
        for channel, column in columns.items()
    )


_Read = Callable[[Iterable[int], Callable[[RawChunk], None]], None]


@dataclass(frozen=True)
class _Scan:
    engine: Engine
    attempt: str
    snapshot: str
    settings: dict[str, str] | None
    query: str
    packed: str

    def of_pages(self, starts: range, tables: str) -> _Read:
        """A part is a range of a table's pages. The last has no end.

        Only `tables` are read, or a partition attached meanwhile would show in the later parts.
        """
        known = f"AND tableoid = ANY ('{tables}'::oid[])"

        def read(parts: Iterable[int], receive: Callable[[RawChunk], None]) -> None:
            with self._join() as reader:
                reader.execute("SET LOCAL enable_seqscan = off")
                reader.execute("SET LOCAL max_parallel_workers_per_gather = 0")
                expect_chunks(reader, len(starts))
                for start in parts:
                    end = f"AND ctid < '({start + starts.step},0)'" if start < starts[-1] else ""
                    query = f"""
                        SELECT {self.packed}
                        FROM ({self.query} WHERE ctid >= '({start},0)' {end} {known}) AS r
                        HAVING count(*) > 0
                    """
                    for row in reader.execute(query.encode(), binary=True):
                        receive(RawChunk(*row))

        return read

    def of_everything(self, chunk_rows: int) -> _Read:
        """A view has no pages, so it is one part."""
        query = f"""
            SELECT {self.packed}
            FROM (SELECT *, (row_number() OVER () - 1) / {chunk_rows} AS chunk
                  FROM ({self.query}) AS r) AS numbered
            GROUP BY chunk
        """

        def read(_: Iterable[int], receive: Callable[[RawChunk], None]) -> None:
            with self._join() as reader:
                rows = reader.cursor().stream(query.encode(), binary=True)
                # After an error the stream must end first, or the rollback would wait for it.
                with closing(cast(Generator[Any, None, None], rows)):
                    for row in rows:
                        receive(RawChunk(*row))

        return read

    @contextmanager
    def _join(self) -> Iterator[Reader]:
        """A reader of the leader's snapshot, with the submitter's time zone and the like."""
        with _reader(self.engine, self.attempt, self.snapshot) as reader:
            adopt = "SELECT set_config(key, value, true) FROM jsonb_each_text(%s::jsonb)"
            reader.execute(adopt, (json.dumps(self.settings or {}),))
            yield reader


def _plan(engine: Engine, job: Job, login: str) -> Row[Any]:
    """The query is built afresh from the catalog, as what a submitter stored can't be trusted."""
    with attempt_transaction(engine, job) as connection:
        plan = connection.execute(
            text("""
                SELECT c.oid, layout = fresh_layout AS is_unchanged,
                    fresh_layout AS layout, dbcluster_private.chunk_rows(fresh_layout), settings,
                    dbcluster_private.input_query(job, c.oid) AS query,
                    dbcluster_private.check_direct(dbcluster_private.live_role_name(job.owner_id),
                        c.oid, ARRAY[CAST(:login AS name)]),
                    extent.*
                FROM dbcluster.jobs AS job
                JOIN dbcluster_private.inputs ON job_id = job.id
                JOIN pg_namespace n ON nspname = source_schema
                JOIN pg_class c ON relnamespace = n.oid AND relname = source_name,
                    dbcluster_private.input_layout(job, c.oid) AS fresh_layout,
                    dbcluster_private.heap_extent(c.oid) AS extent
                WHERE job.id = :id
            """),
            {"id": job.id, "login": login},
        ).first()
    if plan is None or not plan.is_unchanged:
        raise InputError(
            f'source "{job.source}" or one of its columns was dropped or changed after the job '
            "was submitted. Submit it again."
        )
    return plan


@contextmanager
def _reader(engine: Engine, attempt: str, snapshot: str | None = None) -> Iterator[Reader]:
    """Its transaction is rolled back, so nothing that the source's code sets outlives it."""
    with engine.connect() as connection:
        connection.begin()
        reader = driver(connection)
        reader.execute("SET TRANSACTION READ ONLY")
        if snapshot:
            reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            reader.execute(sql.SQL("SET TRANSACTION SNAPSHOT {}").format(snapshot))
        # With row_security off, a policy that would hide rows is an error instead. The lock
        # timeout frees a reader from behind DDL that is itself waiting for the leader.
        reader.execute(
            sql.SQL("""
                SET LOCAL application_name = {};
                SET LOCAL search_path = pg_catalog, pg_temp;
                SET LOCAL row_security = off;
                SET LOCAL lock_timeout = '30s';
            """).format(attempt)
        )
        yield reader
