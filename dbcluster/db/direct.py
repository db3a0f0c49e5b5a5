"""Reads a job's source itself, over several connections that share one snapshot."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import sql
from sqlalchemy import Engine, Row, text

from dbcluster.db.chunks import RawChunk
from dbcluster.db.connect import driver
from dbcluster.db.queue import Job, attempt_transaction
from dbcluster.db.snapshot import Input, Receiver, parse_layout
from dbcluster.errors import InputError
from dbcluster.threads import map_items, thread_count

_PACKED = """
    array_send(array_agg(key) FILTER (WHERE {has_int_key})),
    array_send(array_agg(numbers) FILTER (WHERE numbers IS NOT NULL)),
    array_send(array_agg(texts) FILTER (WHERE texts IS NOT NULL)),
    array_send(array_agg(vectors) FILTER (WHERE vectors IS NOT NULL))
"""


@contextmanager
def open_direct(engine: Engine, source_engine: Engine, job: Job) -> Iterator[Input]:
    attempt = f"dbcluster job {job.id}/{job.token}"
    with _reader(source_engine, attempt) as leader:
        login, database, snapshot = leader.execute(
            "SELECT current_user, current_database(), pg_export_snapshot()"
        ).fetchall()[0]
        plan = _plan(engine, job, login, database)
        # Holds the source's definition still while the checks are repeated and the rows are read.
        leader.execute(f"{plan.query} LIMIT 0".encode())
        plan = _plan(engine, job, login, database)
        layout = parse_layout(plan.layout)
        packed = _PACKED.format(has_int_key=layout[0].channel == "keys")

        def read_pages(receive: Receiver) -> None:
            step = max(1, int(plan.chunk_rows / plan.rows_per_page))
            starts = iter(range(0, plan.pages + 1, step))

            def read_some(_: int) -> None:
                with _reader(source_engine, attempt, snapshot) as reader:
                    for start in starts:
                        end = (
                            f"AND ctid < '({start + step},0)'" if start + step <= plan.pages else ""
                        )
                        query = f"""
                            SELECT {packed}
                            FROM ({plan.query} WHERE ctid >= '({start},0)' {end}) AS r
                            HAVING count(*) > 0
                        """
                        for row in reader.execute(query.encode(), binary=True):
                            receive(start, RawChunk(*row))

            map_items(read_some, range(min(thread_count(), plan.pages // step + 1)))

        def read_whole(receive: Receiver) -> None:
            query = f"""
                SELECT {packed}
                FROM (SELECT *, (row_number() OVER () - 1) / {plan.chunk_rows} AS chunk
                      FROM ({plan.query}) AS r) AS numbered
                GROUP BY chunk
            """
            for number, row in enumerate(leader.cursor().stream(query.encode(), binary=True)):
                receive(number, RawChunk(*row))

        n_rows = int(plan.expected_rows or 0)
        read = read_pages if plan.pages and plan.may_read_ctid else read_whole
        yield Input(layout, n_rows, 8 * n_rows * len(layout), read)


def _plan(engine: Engine, job: Job, login: str, database: str) -> Row[Any]:
    """The query is built afresh from the catalog, as what a submitter stored can't be trusted."""
    with attempt_transaction(engine, job) as connection:
        plan = connection.execute(
            text("""
                SELECT current_database() AS database, layout = fresh_layout AS is_unchanged,
                    fresh_layout AS layout, dbcluster_private.chunk_rows(fresh_layout),
                    dbcluster_private.input_query(job, c.oid) AS query,
                    dbcluster_private.check_direct(job.owner, c.oid, ARRAY[CAST(:login AS name)]),
                    has_table_privilege(CAST(:login AS name), c.oid, 'SELECT') AS may_read_ctid,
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
    if plan.database != database:
        raise InputError(
            f'the worker\'s --source-url names the database "{database}", but the job is in '
            f'"{plan.database}". Point both URLs at the same database.'
        )
    return plan


@contextmanager
def _reader(
    engine: Engine, attempt: str, snapshot: str | None = None
) -> Iterator[psycopg.Connection[Any]]:
    with engine.begin() as connection:
        reader = driver(connection)
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        if snapshot:
            reader.execute(sql.SQL("SET TRANSACTION SNAPSHOT {}").format(snapshot))
        # With row_security off, a policy that would hide rows is an error instead. The lock
        # timeout frees a reader from behind DDL that is itself waiting for the leader.
        reader.execute(
            sql.SQL("""
                SET LOCAL application_name = {};
                SET LOCAL search_path = pg_catalog, pg_temp;
                SET LOCAL row_security = off;
                SET LOCAL lock_timeout = '30s';
                SET LOCAL statement_timeout = 0;
                SET LOCAL idle_in_transaction_session_timeout = 0;
                SET LOCAL extra_float_digits = 1;
                SET LOCAL jit = off;
            """).format(attempt)
        )
        if snapshot:
            reader.execute("SET LOCAL enable_seqscan = off")
            reader.execute("SET LOCAL max_parallel_workers_per_gather = 0")
        yield reader
