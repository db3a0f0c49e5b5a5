"""The write phase."""

from sqlalchemy import Engine

from dbcluster.core.progress import Progress
from dbcluster.db.chunks import RawChunk
from dbcluster.db.models import lock_model
from dbcluster.db.results import finishing, write_label_part, write_tables
from dbcluster.db.snapshot import keep_snapshot
from dbcluster.threads import map_items
from dbcluster.worker.monitor import Monitor
from dbcluster.worker.run import Run
from dbcluster.worker.tables import label_columns, result_tables, run_row
from dbcluster.worker.tables.versions import version_tables
from dbcluster.worker.versioning import write_scoring, write_version

_PART_ROWS = 131_072


def write(
    engine: Engine,
    run: Run,
    chunks_to_keep: list[RawChunk] | None,
    monitor: Monitor,
    progress: Progress,
) -> None:
    job, keys = run.job, run.data.keys
    starts = range(0, len(keys), _PART_ROWS)

    def write_part(part: int) -> None:
        rows = slice(starts[part], starts[part] + _PART_ROWS)
        write_label_part(engine, job, part, keys.take(rows), label_columns(run, rows))
        progress(0.9 * (part + 1) / len(starts))

    map_items(write_part, range(len(starts)))
    tables = result_tables(run) | (version_tables(run) if job.model else {})
    with finishing(engine, job, len(starts)) as connection:
        if job.model is None:
            write_tables(connection, job, {"runs": [run_row(run, None)]} | tables)
        else:
            write_run = write_scoring if run.scored_by else write_version
            write_run(connection, run, tables, lock_model(connection, job))
        if chunks_to_keep:
            keep_snapshot(connection, job, chunks_to_keep, len(run.data.all_keys))
        phases = [{"phase": name, "seconds": time} for name, time in monitor.seconds().items()]
        write_tables(connection, job, {"phases": phases})
