"""The version phase: what a run means for its model. It writes nothing and takes no lock.

A fit becomes the next version, whose clusters are matched to the model's segments. A scoring keeps
its version's segments. Both count the rows that went from each segment to each other.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import Connection, Engine

from dbcluster.core.data.arrays import NOISE
from dbcluster.core.data.counting import count_pairs
from dbcluster.core.models.matching import Flows, Lineage, match_refit, match_segments
from dbcluster.core.models.samples import sample_clusters
from dbcluster.db.queue import attempt_transaction
from dbcluster.db.results.copy import Rows
from dbcluster.db.results.keysets import Slots, find_slots
from dbcluster.db.results.labels import earlier_clusters
from dbcluster.db.results.models import Model, read_model
from dbcluster.db.results.stored import load_version
from dbcluster.db.results.write import Tables
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.pipeline.run import Run
from dbcluster.pipeline.tables.versions import version_tables

_PLACED_PER_CLUSTER = 1000

# Rows by (segment before, cluster now). Noise is NOISE, and None stands for no earlier label.
Moves = Counter[tuple[int | None, int]]


@dataclass(frozen=True)
class Change:
    """What a run does to its model, which holds only while the model is still as in `model`."""

    model: Model
    version: int
    segment_of: Mapping[int, int]  # by cluster number
    lineages: list[Lineage] = field(default_factory=list)
    transitions: Rows = ()


@dataclass(frozen=True)
class Versioning:
    tables: Tables  # those that don't depend on the model's state
    change: Change


def version(engine: Engine, run: Run, wait_for_slots: Callable[[], Slots]) -> Versioning:
    def plan() -> Change:
        slots = wait_for_slots()
        one_snapshot = engine.execution_options(isolation_level="REPEATABLE READ")
        with attempt_transaction(one_snapshot, run.job) as connection:
            return plan_change(connection, run, slots, read_model(connection, run.job))

    with ThreadPoolExecutor(1, "plan") as background:  # it mostly waits for the server
        change = background.submit(plan)
        return Versioning(version_tables(run), change.result())


def plan_change(connection: Connection, run: Run, slots: Slots, model: Model) -> Change:
    if scorer := run.scored_by:
        transitions: Rows = ()
        if model.published_run == run.job.base_run:
            moves = _count_moves(connection, run, slots, model, scorer)
            transitions = _transitions(scorer, moves, scorer.segment_of)
        return Change(model, scorer.stored.run["version"], scorer.segment_of, [], transitions)

    next_id = model.last_segment_id + 1
    if model.baseline_run is None:
        lineages = match_segments({}, {}, sorted(run.labelling.numbers.tolist()), next_id)
        return Change(model, model.last_version + 1, _segment_of(lineages), lineages)
    earlier = FrozenModel(load_version(connection, model.baseline_run))
    moves = _count_moves(connection, run, slots, model, earlier)
    lineages = _match(run, earlier, moves, next_id)
    transitions = _transitions(earlier, moves, _segment_of(lineages))
    return Change(model, model.last_version + 1, _segment_of(lineages), lineages, transitions)


def _count_moves(
    connection: Connection, run: Run, slots: Slots, model: Model, earlier: FrozenModel
) -> Moves:
    """From the model's current labels or, while nothing is published, from those of `earlier`."""
    labelling, earlier_run = run.labelling, earlier.stored.run
    labels, sizes = labelling.clustering.labels, labelling.clustering.sizes
    unseen = Counter(dict(zip(labelling.numbers.tolist(), sizes.tolist(), strict=True)))
    unseen[NOISE] = len(labels) - int(sizes.sum())
    moves: Moves = Counter()
    if earlier_run["key_kind"].replace("decimal", "text") == slots.keys.kind:
        if earlier_run["keyset"] != slots.keyset:
            slots = find_slots(connection, earlier_run["keyset"], slots.keys)
        origin = model.name if model.published_run else earlier_run["run_id"]
        for rows, before in earlier_clusters(connection, slots, origin):
            pairs = count_pairs(before, labelling.numbered(labels[rows]))
            for old, new, n_rows in zip(*(each.tolist() for each in pairs), strict=True):
                moves[earlier.segment_of.get(old, NOISE), new] += n_rows
                unseen[new] -= n_rows
    return moves + Counter({(None, new): n_rows for new, n_rows in unseen.items()})


def _segment_of(lineages: list[Lineage]) -> dict[int, int]:
    return {each.cluster: each.segment_id for each in lineages if each.cluster}


def _transitions(earlier: FrozenModel, moves: Moves, segment_of: Mapping[int, int]) -> Rows:
    return [
        {
            "from_version": earlier.stored.run["version"],
            "from_segment_id": old,
            "to_segment_id": segment_of.get(new, NOISE),
            "count": n_rows,
        }
        for (old, new), n_rows in moves.items()
    ]


def _match(run: Run, earlier: FrozenModel, moves: Moves, next_id: int) -> list[Lineage]:
    sizes: Counter[int | None] = Counter()
    shared: Counter[tuple[int | None, int | None]] = Counter()
    for (old, number), n_rows in moves.items():
        cluster = None if number == NOISE else number
        sizes[cluster] += n_rows
        if old is not None:
            shared[None if old == NOISE else old, cluster] += n_rows
    # A refit on fewer rows shrinks every segment. One on more rows need not grow any of them.
    old_sizes = {
        row["segment_id"]: min(row["size"], row["share"] * sizes.total())
        for row in earlier.stored.clusters
    }
    return match_refit(shared, lambda: _place(run, earlier), sizes, old_sizes, next_id)


def _place(run: Run, earlier: FrozenModel) -> Flows:
    """The segments that the earlier version would give to a sample of each cluster's rows."""
    assert run.data.prepared
    clustering = run.labelling.clustering
    rows = np.concatenate(sample_clusters(clustering, _PLACED_PER_CLUSTER, run.options.seed))
    columns = [column.take(rows) for column in run.data.prepared.features + run.data.described]
    labels = earlier.place(columns, len(rows))
    if labels is None:
        return {}
    numbers = run.labelling.numbered(clustering.labels[rows])
    return Counter(
        (earlier.segment_of.get(label + 1), None if number == NOISE else number)
        for label, number in zip(labels.tolist(), numbers.tolist(), strict=True)
    )
