"""A worker's side of the job table. Its statements are the like-named functions of sql/20_queue."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import Connection, Engine, Result, text
from sqlalchemy.exc import DataError

from dbcluster.algorithms import ALGORITHMS, Algorithm
from dbcluster.db.connect import DATABASE_ERRORS, explain_error, may_pass

log = logging.getLogger(__name__)

DEFAULT_MAX_ATTEMPTS = 3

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
    expected_seconds: float | None = None
    features: list[str] | None = None
    # Each of the source's columns: its name, its role so far, and the reason for that.
    columns: list[dict[str, Any]] = field(default_factory=list)
    # The request as it was inserted. The fields above have defaults filled in.
    asked: dict[str, Any] = field(default_factory=dict)

    @property
    def traits(self) -> Algorithm:
        """Those of its algorithm, which only a job that evaluates given labels lacks."""
        assert self.algorithm
        return ALGORITHMS[self.algorithm]

    @property
    def is_promotion(self) -> bool:
        """A fit that takes its results from `base_run`, and has no input."""
        return self.task == "fit" and self.base_run is not None

    @property
    def needs_version_tables(self) -> bool:
        """A model's runs do, and so does one that may be promoted."""
        return bool(self.model) or (self.task != "evaluate" and self.key is not None)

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
    max_attempts: int = DEFAULT_MAX_ATTEMPTS


def record_heartbeat(connection: Connection, worker: WorkerInfo, busy: bool) -> None:
    call = (
        "record_heartbeat(:worker_id, :name, :source_role, :threads, :memory_limit, :lease, :busy)"
    )
    _call(connection, call, **vars(worker), busy=busy)


def retire_worker(connection: Connection, worker: WorkerInfo) -> None:
    _call(connection, "retire_worker(:worker_id)", **vars(worker))


def next_job(
    connection: Connection, most_seconds: float | None, passed_over: Iterable[int]
) -> int | None:
    call = "next_job(:most_seconds, :ids)"
    return _call(connection, call, most_seconds=most_seconds, ids=list(passed_over)).scalar()


def claim(
    connection: Connection,
    worker: WorkerInfo,
    most_seconds: float | None = None,
    passed_over: Iterable[int] = (),
) -> Job | None:
    """The next job. One that cannot be claimed fails, and the one behind it is tried."""
    tried = list(passed_over)
    while job_id := next_job(connection, most_seconds, tried):
        try:
            with connection.begin_nested():
                call = "claim_job(:id, :worker_id, :lease, :max_attempts)"
                row = _call(connection, call, id=job_id, **vars(worker)).mappings().one()
                return Job(**{each.name: row[each.name] for each in fields(Job)})
        except DATABASE_ERRORS as error:
            if may_pass(error):
                raise
            cause = f"the worker cannot take this job: {explain_error(error)}"
        log.warning("job %d: %r", job_id, cause)
        with suppress(*DATABASE_ERRORS), connection.begin_nested():
            _call(connection, "fail_unclaimed_job(:id, :cause)", id=job_id, cause=_ascii(cause))
        tried.append(job_id)
    return None


def renew_claim(
    connection: Connection,
    job: Job,
    lease: timedelta,
    phase: str,
    progress: float,
    seconds_left: float | None = None,
) -> bool:
    call = "renew_claim(:id, :token, :lease, :phase, :progress, :seconds_left)"
    shown = {"phase": phase, "progress": progress, "seconds_left": seconds_left}
    return _call(connection, call, **job.claim, lease=lease, **shown).scalar_one()


def hold_claim(connection: Connection, job: Job) -> None:
    """Keep the job from moving on until this transaction ends. Call it last."""
    if not _call(connection, "hold_claim(:id, :token)", **job.claim).scalar():
        raise ClaimLostError


def end_attempt(connection: Connection, job: Job, outcome: Outcome, cause: str | None) -> bool:
    """False if the claim was already lost."""
    call, given = "end_attempt(:id, :token, :outcome, :cause)", job.claim | {"outcome": outcome}
    if cause is None:
        return _call(connection, call, **given, cause=None).scalar_one()
    # A cause may quote any bytes of its input, or characters that the database's encoding lacks.
    cause = cause.replace("\0", "?").encode(errors="replace").decode()
    with suppress(DataError), connection.begin_nested():
        return _call(connection, call, **given, cause=cause).scalar_one()
    return _call(connection, call, **given, cause=_ascii(cause)).scalar_one()


def job_status(connection: Connection, job: Job) -> str:
    return _call(connection, "job_status(:id)", id=job.id).scalar_one()


def rescue_jobs(connection: Connection, worker: WorkerInfo, known_claims: Iterable[int]) -> None:
    _call(connection, "rescue_jobs(:worker_id, :ids)", **vars(worker), ids=list(known_claims))


def attempt_name(connection: Connection, job: Job) -> str:
    return _call(connection, "attempt_name(:id, :token)", **job.claim).scalar_one()


def stale_attempts(connection: Connection) -> list[str]:
    return list(_call(connection, "stale_attempts()").scalars())


def is_blocked(connection: Connection, job: Job) -> bool:
    return _call(connection, "is_blocked(:id, :token)", **job.claim).scalar_one()


def _call(connection: Connection, call: str, **arguments: Any) -> Result[Any]:
    return connection.execute(text(f"SELECT * FROM dbcluster_private.{call}"), arguments)


def _ascii(cause: str) -> str:
    return cause.encode("ascii", "backslashreplace").decode()


@contextmanager
def worker_transaction(engine: Engine, worker: WorkerInfo) -> Iterator[Connection]:
    """A transaction that waits briefly for a lock and, if we freeze, keeps none past a lease."""
    with engine.begin() as connection:
        connection.execute(
            text("""
                SELECT set_config('lock_timeout', '2s', true),
                    set_config('search_path', 'pg_catalog, pg_temp', true),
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
                    set_config('lock_timeout', '2min', true)
                FROM dbcluster_private.attempt_name(:id, :token) AS name
            """),
            job.claim,
        )
        yield connection
