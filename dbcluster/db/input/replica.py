"""Makes sure that `--source-url` shows the job's own database, as it is now."""

import time

from sqlalchemy import Engine, text

from dbcluster.db.queue import Job, attempt_transaction
from dbcluster.errors import InputError, TransientError

REPLAY_SECONDS = 60

# A physical replica shares its primary's oids. Only the same server has the same start time.
_IDENTITY = """
    SELECT datname, oid, pg_postmaster_start_time(), pg_is_in_recovery()
    FROM pg_database WHERE datname = current_database()
"""


def await_source_server(engine: Engine, source_engine: Engine, job: Job) -> None:
    with source_engine.connect() as source:
        name, oid, started, is_replica = source.execute(text(_IDENTITY)).one()
    with attempt_transaction(engine, job) as connection:
        own_name, own_oid, own_start, _ = connection.execute(text(_IDENTITY)).one()
        # A replica that has replayed this transaction has replayed all that committed before it.
        marker = connection.scalar(text("SELECT pg_current_xact_id()")) if is_replica else None
    if name != own_name:
        raise InputError(
            f'the worker\'s --source-url names the database "{name}", but the job is in '
            f'"{own_name}". Point both URLs at the same database.'
        )
    if oid != own_oid or (started != own_start and not is_replica):
        raise InputError(
            "the worker's --source-url names a copy of the job's database, whose rows may be old. "
            "Point it at the same server, or at a streaming replica of it."
        )
    deadline = time.monotonic() + REPLAY_SECONDS
    while marker and not _has_replayed(source_engine, marker):
        if time.monotonic() > deadline:
            raise TransientError(
                f"the replica at the worker's --source-url is over {REPLAY_SECONDS} s behind. "
                'Let it catch up, or leave out the option "read".'
            )
        time.sleep(0.05)


def _has_replayed(replica: Engine, transaction_id: str) -> bool:
    """Each look has a transaction of its own, as replay may have to wait for one to end."""
    query = text("SELECT pg_visible_in_snapshot(CAST(:id AS xid8), pg_current_snapshot())")
    with replica.connect() as connection:
        return connection.scalar(query, {"id": transaction_id})
