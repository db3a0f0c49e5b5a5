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
from dbcluster.db.results.copy import with_json
from dbcluster.db.results.keysets import Slots
from dbcluster.db.results.labels import write_labels
from dbcluster.db.results.packed_anchors import can_pack, write_packed_anchors
from dbcluster.db.results.write import LARGE_TABLES, finishing, write_tables
from dbcluster.pipeline.numbering import is_renumbered, renumbered_rows
from dbcluster.pipeline.outcome import Outcome
from dbcluster.pipeline.phase_monitor import Monitor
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
    outcome: Outcome,
    slots: Slots,
    versioning: Versioning | None,
    chunks_to_keep: list[KeptChunk],
    monitor: Monitor,
    progress: Progress,
) -> None:
    job, tables = outcome.job, dict(outcome.tables)
    has_tree = bool(tables.get("nodes"))
    with finishing(engine, job, slots) as connection:
        # The bulk goes first, so that the model is locked only for the rest.
        with ThreadPoolExecutor(1, "labels") as background:  # it mostly waits for the server
            writing = background.submit(write_labels, connection, job, slots, outcome.labels)
            tables |= versioning.tables if versioning else outcome.version_tables()
            writing.result()
        is_packed = not job.model and can_pack(tables.get("anchors"))
        packed = tables.pop("anchors") if is_packed else None
        key_list = keysets.write_key_list(connection, job, slots)
        write_tables(connection, job, {name: tables.pop(name, {}) for name in LARGE_TABLES})
        progress(0.9)

        row = with_json(outcome.row) | {"keyset": slots.keyset, "key_list": key_list}
        if versioning is None:
            write_tables(connection, job, {"runs": [row]} | tables)
            if packed:
                write_packed_anchors(connection, job.id, packed)
        else:
            change, model = versioning.change, models.lock_model(connection, job)
            if model != change.model:
                change = plan_change(connection, outcome, slots, model)
            if not len(outcome.keys):  # a scoring of no rows leaves each key its meaning
                row["numbering"] = model.numbering
            write_tables(connection, job, {"runs": [row | {"version": change.version}]})
            add_to_model = _add_scoring if outcome.scored_by else add_version
            add_to_model(connection, outcome, change, tables | _segment_tables(tables, change))
        keysets.list_keys_of_small_runs(connection, slots)
        if chunks_to_keep and has_tree:
            keep_snapshot(connection, job, chunks_to_keep, outcome.n_source_rows)
        write_phases(connection, job, monitor)


def write_phases(connection: Connection, job: Job, monitor: Monitor) -> None:
    phases = [{"phase": name, "seconds": time} for name, time in monitor.seconds().items()]
    write_tables(connection, job, {"phases": phases})


def _segment_tables(tables: dict[str, Any], change: Change) -> dict[str, Any]:
    clusters = tables["clusters"]
    segment_ids = [change.segment_of[number] for number in clusters["cluster"].tolist()]
    with_segments = {**clusters, "segment_id": np.array(segment_ids, np.int32)}
    return {"clusters": with_segments} | change_tables(change)


def change_tables(change: Change) -> dict[str, Any]:
    return {
        "transitions": change.transitions,
        "segment_events": [
            {"segment_id": each.segment_id, "event": each.event, "related": each.related}
            for each in change.lineages
        ],
    }


def add_version(
    connection: Connection, outcome: Outcome, change: Change, tables: dict[str, Any]
) -> None:
    job, model = outcome.job, change.model
    new_ids = [id for id in change.segment_of.values() if id > model.last_segment_id]
    models.add_version(connection, model, new_ids)
    is_outdated = (model.published_run or 0) > job.id
    is_wanted = outcome.row["options"]["publish"]
    if is_wanted and is_outdated:
        tables["warnings"].append(_NOT_PUBLISHED)
    _write_with_model(connection, outcome, model, tables)
    if is_wanted and not is_outdated:
        models.publish(connection, model, job.id)


def _write_with_model(
    connection: Connection, outcome: Outcome, model: models.Model, tables: dict[str, Any]
) -> None:
    if model.baseline_run and is_renumbered(outcome, model.numbering):
        tables["warnings"].append(renumbered_rows(outcome.job.key))
    write_tables(connection, outcome.job, tables)


def _add_scoring(
    connection: Connection, outcome: Outcome, change: Change, tables: dict[str, Any]
) -> None:
    job, scorer = outcome.job, outcome.scored_by
    assert scorer
    _write_with_model(connection, outcome, change.model, tables)
    # Segments that got no row are listed too, so that drift shows them emptying.
    filled = set(tables["clusters"]["cluster"].tolist())
    rows = [
        {name: row[name] for name in ("cluster", "segment_id", "group_value")}
        | {"size": 0, "share": 0}
        for row in scorer.clusters
        if row["cluster"] not in filled
    ]
    write_tables(connection, job, {"clusters": rows})
    if change.model.published_run == job.base_run:
        models.add_scoring(connection, change.model, job)
