"""A worker's side of the job table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import Connection, Engine, text

from dbcluster.algorithms import ALGORITHMS, Algorithm

Outcome = Literal["succeeded", "failed", "lost", "released"]


class ClaimLostError(Exception):
    """The job was cancelled, deleted or given to another worker."""


@dataclass(frozen=True)
class Job:
    """A claimed job. `token` stands for this claim, and every write checks it."""

    id: int
    token: int
    task: str
    owner: str
    source: str
    options: dict[str, Any]
    key: str | None = None
    algorithm: str | None = None
    k: int | None = None
    labels: str | None = None
    model: str | None = None
    base_run: int | None = None
    attempts: int = 1
    features: list[str] | None = None
    # The request as it was inserted. The fields above have defaults filled in.
    asked: dict[str, Any] = field(default_factory=dict)

    @property
    def traits(self) -> Algorithm:
        """Those of its algorithm, which only a job that evaluates given labels lacks."""
        assert self.algorithm
        return ALGORITHMS[self.algorithm]

    @property
    def claim(self) -> dict[str, int]:
        return {"id": self.id, "token": self.token}


@dataclass(frozen=True)
class WorkerInfo:
    worker_id: UUID
    name: str
    source_role: str
    threads: int
    memory_limit: int
    lease: timedelta


def announce(connection: Connection, worker: WorkerInfo, busy: bool) -> None:
    connection.execute(
        text("""
            INSERT INTO dbcluster_private.workers
                (worker_id, name, source_role, threads, memory_limit, busy, last_heartbeat,
                 alive_until)
            VALUES (:worker_id, :name, :source_role, :threads, :memory_limit, :busy, now(),
                now() + :lease)
            ON CONFLICT (worker_id) DO UPDATE
            SET busy = :busy, last_heartbeat = now(), alive_until = now() + :lease
        """),
        vars(worker) | {"busy": busy},
    )


def retire(connection: Connection, worker: WorkerInfo) -> None:
    connection.execute(
        text("DELETE FROM dbcluster_private.workers WHERE worker_id = :worker_id"), vars(worker)
    )


def stale_attempts(connection: Connection) -> list[str]:
    """The names of open transactions whose attempt is over, or whose worker has gone silent."""
    # Two statements, so that the second sees the claim behind every name that the first found.
    found = text(r"""
        SELECT array_agg(application_name) FROM pg_stat_activity
        WHERE datname = current_database() AND application_name ~ '^dbcluster job \d+/\d+$'
    """)
    stale = text("""
        SELECT unnest(CAST(:names AS text[]))
        EXCEPT
        SELECT dbcluster_private.attempt_name(id, token)
        FROM dbcluster.jobs LEFT JOIN dbcluster_private.workers USING (worker_id)
        WHERE status = 'running' AND greatest(lease_until, alive_until) > clock_timestamp()
    """)
    names = connection.scalar(found)
    return list(connection.scalars(stale, {"names": names})) if names else []


def attempt_name(connection: Connection, job: Job) -> str:
    return connection.scalar(text("SELECT dbcluster_private.attempt_name(:id, :token)"), job.claim)


def disconnect(connection: Connection, attempts: list[str]) -> None:
    """End this login's transactions of those attempts, which would hold their locks for ever."""
    connection.execute(
        text("""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND usename = session_user
              AND application_name = ANY (:attempts)
        """),
        {"attempts": attempts},
    )


def rescue_jobs(connection: Connection) -> None:
    connection.execute(text("SELECT dbcluster_private.rescue_jobs()"))


def claim(connection: Connection, worker: WorkerInfo) -> Job | None:
    query = text("SELECT * FROM dbcluster_private.claim_job(:worker_id, :lease)")
    row = connection.execute(query, vars(worker)).mappings().first()
    return Job(**{each.name: row[each.name] for each in fields(Job)}) if row else None


def renew(connection: Connection, job: Job, lease: timedelta, phase: str, progress: float) -> bool:
    """Extend the lease and show how far the job is. False if the claim is lost."""
    # A locked row is passed over, as the worker's heartbeat must not wait for it.
    return connection.execute(
        text("""
            WITH renewed AS (
                UPDATE dbcluster.jobs
                SET lease_until = clock_timestamp() + :lease, phase = :phase, progress = :progress
                WHERE id = (
                    SELECT id FROM dbcluster.jobs
                    WHERE id = :id AND token = :token AND status = 'running'
                    FOR NO KEY UPDATE SKIP LOCKED)
            )
            SELECT EXISTS (
                SELECT FROM dbcluster.jobs WHERE id = :id AND token = :token AND status = 'running')
        """),
        job.claim | {"lease": lease, "phase": phase, "progress": progress},
    ).scalar_one()


def hold_claim(connection: Connection, job: Job) -> None:
    """Keep the job from moving on until this transaction ends. Call it last."""
    updated = connection.execute(
        text("""
            UPDATE dbcluster.jobs SET token = token
            WHERE id = :id AND token = :token AND status = 'running'
        """),
        job.claim,
    )
    if updated.rowcount == 0:
        raise ClaimLostError


def end_attempt(connection: Connection, job: Job, outcome: Outcome, cause: str | None) -> bool:
    """False if the claim was already lost."""
    # A cause may quote any bytes of its input.
    cause = cause and cause.replace("\0", "?").encode(errors="replace").decode()
    return connection.execute(
        text("SELECT dbcluster_private.end_attempt(:id, :token, :outcome, :cause)"),
        job.claim | {"outcome": outcome, "cause": cause},
    ).scalar_one()


def status_of(connection: Connection, job: Job) -> str:
    query = text("SELECT status FROM dbcluster.jobs WHERE id = :id")
    return connection.scalar(query, job.claim) or "deleted"


@contextmanager
def worker_transaction(engine: Engine, worker: WorkerInfo) -> Iterator[Connection]:
    """A transaction that waits briefly for a lock and, if we freeze, keeps none past a lease."""
    with engine.begin() as connection:
        connection.execute(
            text("""
                SELECT set_config('lock_timeout', '2s', true),
                    set_config('search_path', 'pg_catalog, pg_temp', true),
                    set_config('statement_timeout', '0', true),
                    set_config('idle_in_transaction_session_timeout', :milliseconds, true)
            """),
            {"milliseconds": str(worker.lease // timedelta(milliseconds=1))},
        )
        yield connection


@contextmanager
def attempt_transaction(engine: Engine, job: Job) -> Iterator[Connection]:
    """A transaction that workers can find by its name and end, once the claim is lost.

    Its waits are bounded, or a user's forgotten transaction would keep the worker from the queue.
    """
    with engine.begin() as connection:
        connection.execute(
            text("""
                SELECT set_config('application_name', name, true),
                    set_config('search_path', 'pg_catalog, pg_temp', true),
                    set_config('idle_in_transaction_session_timeout', '2min', true),
                    set_config('lock_timeout', '2min', true),
                    set_config('statement_timeout', '0', true),
                    set_config('extra_float_digits', '1', true),
                    set_config('jit', 'off', true)
                FROM dbcluster_private.attempt_name(:id, :token) AS name
            """),
            job.claim,
        )
        yield connection
