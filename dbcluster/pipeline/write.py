"""The write phase."""

from sqlalchemy import Engine

from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.db.connect import MOST_CONNECTIONS
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.snapshot import KeptChunk, keep_snapshot
from dbcluster.db.results.models import lock_model
from dbcluster.db.results.write import finishing, refresh_statistics, write_label_part, write_tables
from dbcluster.pipeline.monitor import Monitor
from dbcluster.pipeline.run import Run
from dbcluster.pipeline.tables import label_columns, result_tables, run_row
from dbcluster.pipeline.tables.versions import version_tables
from dbcluster.pipeline.version import write_scoring, write_version
from dbcluster.runtime.rowwise import CHUNK_ROWS, Array, Sharded, map_rows
from dbcluster.runtime.threads import at_most

_FEW_CLUSTERS = 16


def write(
    engine: Engine,
    run: Run,
    chunks_to_keep: list[KeptChunk],
    monitor: Monitor,
    progress: Progress,
) -> None:
    job = run.job
    n_parts = _write_labels(engine, run, part(progress, 0, 0.9))
    tables = result_tables(run) | (version_tables(run) if job.model else {})
    with finishing(engine, job, n_parts) as connection:
        if job.model is None:
            write_tables(connection, job, {"runs": [run_row(run, None)]} | tables)
        else:
            write_run = write_scoring if run.scored_by else write_version
            write_run(connection, run, tables, lock_model(connection, job))
        if run.labelling.clustering.k > _FEW_CLUSTERS:
            refresh_statistics(connection)
        if chunks_to_keep:
            keep_snapshot(connection, job, chunks_to_keep, len(run.data.all_keys))
        phases = [{"phase": name, "seconds": time} for name, time in monitor.seconds().items()]
        write_tables(connection, job, {"phases": phases})


def _write_labels(engine: Engine, run: Run, progress: Progress) -> int:
    """A part for each chunk, written from the machine that holds the chunk's points."""
    job, keys, columns = run.job, run.data.keys, label_columns(run)
    kind, names, n_rows = keys.kind, list(columns), len(keys)
    points = run.data.prepared.space.points if run.data.prepared else keys.values
    report = silent if isinstance(points, Sharded) else progress

    def write_part(_: Array, rows: range, part_keys: Array, *values: Array) -> None:
        labels = dict(zip(names, values, strict=True))
        write_label_part(engine, job, rows.start // CHUNK_ROWS, Keys(kind, part_keys), labels)
        report(rows.stop / n_rows)

    with at_most(MOST_CONNECTIONS):
        return len(map_rows(write_part, points, range(n_rows), keys.values, *columns.values()))
