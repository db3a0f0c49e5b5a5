"""The write phase: one transaction stores the run, changes its model and ends the job.

Only the keys go ahead of it, as new ones are slow to index.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from sqlalchemy import Connection, Engine

from dbcluster.core.data.progress import Progress
from dbcluster.db.connect import DATABASE_ERRORS, is_disconnection
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.snapshot import KeptChunk, keep_snapshot
from dbcluster.db.queue import Job
from dbcluster.db.results import keysets, models
from dbcluster.db.results.keysets import Slots
from dbcluster.db.results.labels import write_labels
from dbcluster.db.results.write import LARGE_TABLES, finishing, write_tables
from dbcluster.pipeline.monitor import Monitor
from dbcluster.pipeline.run import Run
from dbcluster.pipeline.tables import result_tables, row_labels, run_row
from dbcluster.pipeline.version import Change, Versioning, plan_change

_NOT_PUBLISHED = {
    "code": "not_published",
    "message": "A run that was submitted later is already published, so this version is not. "
    "Use dbcluster.publish() to go back to it.",
}


@contextmanager
def writing_keys(engine: Engine, job: Job, keys: Keys) -> Iterator[Callable[[], Slots]]:
    """In the background, so that the server indexes new keys while the worker fits.

    Gives the function that waits for them.
    """
    is_over = threading.Event()
    take_slots = partial(keysets.take_slots, engine, job, keys, is_over)
    with ThreadPoolExecutor(1, "keys") as background:
        first_try = background.submit(take_slots)

        @cache
        def wait() -> Slots:
            try:
                return first_try.result()
            except DATABASE_ERRORS as error:
                if not is_disconnection(error):
                    raise
                return take_slots()  # a restart of the server must not cost a long fit

        try:
            yield wait
        finally:
            is_over.set()


def write(
    engine: Engine,
    run: Run,
    slots: Slots,
    versioning: Versioning | None,
    chunks_to_keep: list[KeptChunk],
    monitor: Monitor,
    progress: Progress,
) -> None:
    job, labels = run.job, row_labels(run)
    tables = result_tables(run) | dict(versioning.tables if versioning else {})
    with finishing(engine, job, slots) as connection:
        # The bulk goes first, so that the model is locked only for the rest.
        write_labels(connection, job, slots, labels)
        key_list = keysets.write_key_list(connection, job, slots)
        write_tables(connection, job, {name: tables.pop(name, {}) for name in LARGE_TABLES})
        progress(0.9)

        row = run_row(run, None) | {"keyset": slots.keyset, "key_list": key_list}
        if versioning is None:
            write_tables(connection, job, {"runs": [row]} | tables)
        else:
            change, model = versioning.change, models.lock_model(connection, job)
            if model != change.model:
                change = plan_change(connection, run, slots, model)
            write_tables(connection, job, {"runs": [row | {"version": change.version}]})
            add_to_model = _add_scoring if run.scored_by else _add_version
            add_to_model(connection, run, change, tables | _segment_tables(tables, change))
        keysets.list_keys_of_small_runs(connection, slots)
        if chunks_to_keep and run.labelling.clustering.tree:
            keep_snapshot(connection, job, chunks_to_keep, len(run.data.all_keys))
        phases = [{"phase": name, "seconds": time} for name, time in monitor.seconds().items()]
        write_tables(connection, job, {"phases": phases})


def _segment_tables(tables: dict[str, Any], change: Change) -> dict[str, Any]:
    clusters = tables["clusters"]
    segment_ids = [change.segment_of[number] for number in clusters["cluster"].tolist()]
    return {
        "clusters": {**clusters, "segment_id": np.array(segment_ids, np.int32)},
        "transitions": change.transitions,
        "segment_events": [
            {"segment_id": each.segment_id, "event": each.event, "related": each.related}
            for each in change.lineages
        ],
    }


def _add_version(connection: Connection, run: Run, change: Change, tables: dict[str, Any]) -> None:
    job, model = run.job, change.model
    new_ids = [id for id in change.segment_of.values() if id > model.last_segment_id]
    models.add_version(connection, model, new_ids)
    is_outdated = (model.published_run or 0) > job.id
    if run.options.publish and is_outdated:
        tables["warnings"].append(_NOT_PUBLISHED)
    write_tables(connection, job, tables)
    if run.options.publish and not is_outdated:
        models.publish(connection, model, job.id)


def _add_scoring(connection: Connection, run: Run, change: Change, tables: dict[str, Any]) -> None:
    job, segment_of = run.job, change.segment_of
    write_tables(connection, job, tables)
    # Segments that got no row are listed too, so that drift shows them emptying.
    empty = sorted(segment_of.keys() - set(run.labelling.numbers.tolist()))
    rows = [{"cluster": n, "segment_id": segment_of[n], "size": 0, "share": 0} for n in empty]
    write_tables(connection, job, {"clusters": rows})
    if change.model.published_run == job.base_run:
        models.add_scoring(connection, change.model, job)
