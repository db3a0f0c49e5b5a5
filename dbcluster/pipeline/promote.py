"""A promotion: an exploratory run becomes a model's version, from its stored results alone."""

from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import Connection, Engine

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import Column
from dbcluster.core.prepare import Recipe
from dbcluster.core.prepare.transform import original_units
from dbcluster.db.queue import Job, attempt_transaction
from dbcluster.db.results import keysets, models, promotion
from dbcluster.db.results.keysets import Slots
from dbcluster.db.results.labels import write_labels
from dbcluster.db.results.stored import StoredVersion, load_version
from dbcluster.db.results.write import finishing
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.pipeline.outcome import Outcome, Part
from dbcluster.pipeline.phase_monitor import Monitor
from dbcluster.pipeline.version import Change, plan_change, version
from dbcluster.pipeline.write import add_version, change_tables, write_phases, writing_keys
from dbcluster.runtime import spill

_ROW_BYTES = 150  # a key and a label, each before and after sorting
_MOST_PLACED = 100_000


@dataclass(frozen=True)
class StoredPart(Part):
    """Its rows are gone, so its anchors stand in for them where segments are matched by place."""

    row_counts: dict[int | None, int] = field(default_factory=dict)

    def sizes(self) -> dict[int | None, int]:
        return self.row_counts


def promote(engine: Engine, job: Job, monitor: Monitor) -> None:
    one_snapshot = engine.execution_options(isolation_level="REPEATABLE READ")
    with monitor.phase("read"), attempt_transaction(one_snapshot, job) as connection:
        outcome = _read(connection, job)
    with writing_keys(engine, job, outcome.keys) as slots:
        with monitor.phase("version"):
            change = version(engine, outcome, slots).change
        with monitor.phase("write"):
            _write(engine, outcome, slots(), change, monitor)


def _read(connection: Connection, job: Job) -> Outcome:
    """Its tables stay in the database, which copies them."""
    assert job.base_run
    stored = load_version(connection, job.base_run)
    spill.reset(_ROW_BYTES * stored.run["n_rows"])
    keys, labels = promotion.read_labels(connection, stored.run)
    options = stored.run["options"] | {"publish": job.options.get("publish", True)}
    parts = [_part(group, value) for value, group in stored.groups.items()] or [_part(stored, None)]
    return Outcome(job, {**stored.run, "options": options}, {}, keys, labels, parts, None)


def _write(
    engine: Engine, outcome: Outcome, slots: Slots, change: Change, monitor: Monitor
) -> None:
    job = outcome.job
    with finishing(engine, job, slots) as connection:
        # The bulk goes first, so that the model is locked only for the rest.
        write_labels(connection, job, slots, outcome.labels)
        key_list = keysets.write_key_list(connection, job, slots)
        promotion.copy_large_tables(connection, job, outcome.row)

        if (model := models.lock_model(connection, job)) != change.model:
            change = plan_change(connection, outcome, slots, model)
        own = {"version": change.version, "keyset": slots.keyset, "key_list": key_list}
        promotion.copy_run(connection, job, own)
        promotion.set_segments(connection, job, dict(change.segment_of))
        add_version(connection, outcome, change, {"warnings": []} | change_tables(change))
        keysets.list_keys_of_small_runs(connection, slots)
        write_phases(connection, job, monitor)


def _part(stored: StoredVersion, group_value: str | None) -> Part:
    numbers = stored.run.get("clusters_before", 0) + np.arange(1, len(stored.clusters) + 1)
    counts = dict(zip(numbers.tolist(), (row["size"] for row in stored.clusters), strict=True))
    if n_noise := stored.run["n_rows"] - sum(counts.values()):
        counts[None] = n_noise
    labels, columns = np.empty(0, np.int32), []
    if len(stored.anchors) and stored.clusters:
        model = FrozenModel(stored)
        labeller = model.labeller
        some = np.flatnonzero(labeller.labels >= 0)[:: 1 + len(labeller.labels) // _MOST_PLACED]
        labels = labeller.labels[some]
        centres = np.array([row["centre"] for row in stored.clusters], np.float64)
        points = labeller.anchors[some, : labeller.n_dimensions]
        columns = _as_columns(model.recipe, points, centres[labels])
    return StoredPart(Clustering(labels), numbers, columns, [], group_value, counts)


def _as_columns(recipe: Recipe, points: Floats, centres: Floats) -> list[Column]:
    """The rows that would be prepared to these points. Their `centres` fill in what is unknown."""
    values = original_units(recipe, points)
    values = np.where(np.isnan(values), centres, values)
    columns, start = [], 0
    for feature, width in zip(recipe.features, recipe.widths(), strict=True):
        own = values[:, start : start + width]
        if feature.is_one_hot:
            own = own.argmax(axis=1).astype(np.float64)
        elif feature.kind == "category":  # under Gower's distance, a point has its code
            own = points[:, start]
        elif feature.kind != "vector":
            own = own[:, 0]
        columns.append(Column(feature.name, feature.kind, own.copy(), tuple(feature.categories)))
        start += width
    return columns
