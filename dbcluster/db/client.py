"""What the command line asks of the database, through the public functions and views alone."""

import json
import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import Engine, text
from sqlalchemy.exc import OperationalError

from dbcluster.db.connect import explain_error, with_users_settings
from dbcluster.db.schema.installation import require_installed
from dbcluster.errors import InputError

Record = dict[str, Any]

_START_SECONDS = 4  # that a worker which was just started gets to show itself


def submit(engine: Engine, request: Record) -> int:
    """`request` has every argument of dbcluster.submit()."""
    query = text("""
        SELECT dbcluster.submit(:source, :features, :key, :algorithm, CAST(:k AS integer),
            :truth, :model, CAST(:options AS jsonb))
    """)
    arguments = request | {"options": json.dumps(request["options"])}
    with with_users_settings(engine).begin() as connection:
        require_installed(connection)
        if not connection.scalar(
            text("SELECT has_any_column_privilege('dbcluster.jobs', 'INSERT')")
        ):
            raise InputError("this login may only read. Ask for the role dbcluster_user.")
        try:
            return connection.execute(query, arguments).scalar_one()
        except UnicodeEncodeError:
            raise InputError("an argument is not UTF-8. Check the terminal's encoding.") from None


def follow(engine: Engine, run_id: int, show: Callable[[str, float], None]) -> None:
    """Wait for the job, showing its phase and progress. Raises unless it succeeds."""
    try:
        _follow(engine, run_id, show)
    except OperationalError as error:
        raise InputError(
            f"stopped waiting for job {run_id}: {explain_error(error)}\n"
            "The job goes on. See dbcluster.jobs for its status."
        ) from None


def _follow(engine: Engine, run_id: int, show: Callable[[str, float], None]) -> None:
    began = time.monotonic()
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        while True:
            job = connection.execute(
                text("""
                    SELECT status, phase, progress,
                        EXISTS (SELECT FROM dbcluster.workers WHERE is_alive) AS has_worker
                    FROM dbcluster.jobs WHERE id = :id AND finished_at IS NULL
                """),
                {"id": run_id},
            ).first()
            if job is None or (not job.has_worker and time.monotonic() - began > _START_SECONDS):
                break
            show(job.phase or job.status, job.progress)
            time.sleep(min(0.2, 0.01 + (time.monotonic() - began) / 50))
        connection.execute(text("CALL dbcluster.finish(:id)"), {"id": run_id})


def cancel(engine: Engine, run_id: int) -> None:
    with engine.begin() as connection:
        connection.execute(text("SELECT dbcluster.cancel(:id)"), {"id": run_id})


def summary(engine: Engine, run_id: int) -> Record:
    queries = {
        "runs": """
            SELECT run_id, source, algorithm, k, n_rows, n_excluded, converged, model, version
            FROM dbcluster.runs WHERE run_id = :id""",
        "clusters": """
            SELECT cluster, size, share, description, segment_id, segment_name
            FROM dbcluster.clusters WHERE run_id = :id ORDER BY cluster""",
        "metrics": """
            SELECT metric, value, method, sample_size, note
            FROM dbcluster.metrics WHERE run_id = :id ORDER BY metric""",
        "warnings": "SELECT code, message FROM dbcluster.warnings WHERE run_id = :id ORDER BY code",
    }
    found = _records(engine, queries, {"id": run_id})
    if not (runs := found.pop("runs")):
        raise InputError(f"run {run_id} was deleted. Submit it again.")
    return runs[0] | found


def status(engine: Engine) -> Record:
    with engine.connect() as connection:
        schema = require_installed(connection)
    queries = {
        "workers": """
            SELECT name, is_alive, is_busy, current_job, threads, memory_limit, last_heartbeat
            FROM dbcluster.workers ORDER BY started_at""",
        "queue": """
            SELECT status, jobs, mean_wait_seconds, mean_run_seconds FROM dbcluster.queue
            ORDER BY array_position('{queued, running, succeeded, failed}', status)""",
    }
    versions = {"release": schema.release, "schema": schema.revision}
    return versions | {"is_current": schema.is_current} | _records(engine, queries, {})


def _records(engine: Engine, queries: dict[str, str], arguments: Record) -> dict[str, list[Record]]:
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        return {
            name: [dict(row) for row in connection.execute(text(query), arguments).mappings()]
            for name, query in queries.items()
        }
