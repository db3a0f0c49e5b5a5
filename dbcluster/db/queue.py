"""A worker's side of the job table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import Connection, Engine, text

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


def rescue_jobs(connection: Connection) -> None:
    connection.execute(text("SELECT dbcluster_private.rescue_jobs()"))


def claim(connection: Connection, worker: WorkerInfo) -> Job | None:
    query = text("SELECT * FROM dbcluster_private.claim_job(:worker_id, :lease)")
    row = connection.execute(query, vars(worker)).mappings().first()
    return Job(**{field.name: row[field.name] for field in fields(Job)}) if row else None


def renew(connection: Connection, job: Job, lease: timedelta, phase: str, progress: float) -> bool:
    """Extend the lease and show how far the job is. False if the claim is lost."""
    updated = connection.execute(
        text("""
            UPDATE dbcluster.jobs
            SET lease_until = clock_timestamp() + :lease, phase = :phase, progress = :progress
            WHERE id = :id AND token = :token AND status = 'running'
        """),
        job.claim | {"lease": lease, "phase": phase, "progress": progress},
    )
    return updated.rowcount == 1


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
    return connection.execute(
        text("SELECT dbcluster_private.end_attempt(:id, :token, :outcome, :cause)"),
        job.claim | {"outcome": outcome, "cause": cause},
    ).scalar_one()


@contextmanager
def worker_transaction(engine: Engine, worker: WorkerInfo) -> Iterator[Connection]:
    """A transaction that waits briefly for a lock and, if we freeze, keeps none past a lease."""
    with engine.begin() as connection:
        connection.execute(
            text("""
                SELECT set_config('lock_timeout', '2s', true),
                    set_config('statement_timeout', '0', true),
                    set_config('idle_in_transaction_session_timeout', :milliseconds, true)
            """),
            {"milliseconds": str(worker.lease // timedelta(milliseconds=1))},
        )
        yield connection


@contextmanager
def attempt_transaction(engine: Engine, job: Job) -> Iterator[Connection]:
    """A transaction that other workers can find by its name and end, once the claim is lost."""
    with engine.begin() as connection:
        connection.execute(
            text("""
                SELECT set_config('application_name', name, true),
                    set_config('idle_in_transaction_session_timeout', '2min', true),
                    set_config('statement_timeout', '0', true),
                    set_config('extra_float_digits', '1', true),
                    set_config('jit', 'off', true)
                FROM dbcluster_private.attempt_name(:id, :token) AS name
            """),
            job.claim,
        )
        yield connection
