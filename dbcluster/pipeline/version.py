"""The version phase: what a run means for its model. It writes nothing and takes no lock.

A fit becomes the next version, whose clusters are matched to the model's segments. A scoring keeps
its version's segments. Both count the rows that went from each segment to each other.
"""

from collections import Counter, defaultdict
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
from dbcluster.db.results.stored import StoredVersion, load_version
from dbcluster.db.results.write import Tables
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.pipeline.numbering import is_rekeyed, is_renumbered
from dbcluster.pipeline.outcome import Outcome, Part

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


def version(engine: Engine, outcome: Outcome, wait_for_slots: Callable[[], Slots]) -> Versioning:
    def plan() -> Change:
        slots, job = wait_for_slots(), outcome.job
        one_snapshot = engine.execution_options(isolation_level="REPEATABLE READ")
        with attempt_transaction(one_snapshot, job) as connection:
            return plan_change(connection, outcome, slots, read_model(connection, job))

    with ThreadPoolExecutor(1, "plan") as background:  # it mostly waits for the server
        change = background.submit(plan)
        return Versioning(outcome.version_tables(), change.result())


def plan_change(connection: Connection, outcome: Outcome, slots: Slots, model: Model) -> Change:
    if scorer := outcome.scored_by:
        transitions: Rows = ()
        if model.published_run == outcome.job.base_run:
            moves = _count_moves(connection, outcome, slots, model, scorer)
            transitions = _transitions(scorer, moves, scorer.segment_of)
        return Change(model, scorer.run["version"], scorer.segment_of, [], transitions)

    next_id = model.last_segment_id + 1
    if model.baseline_run is None:
        lineages = match_segments({}, {}, range(1, outcome.row["k"] + 1), next_id)
        return Change(model, model.last_version + 1, _segment_of(lineages), lineages)
    earlier = load_version(connection, model.baseline_run)
    moves = _count_moves(connection, outcome, slots, model, earlier)
    lineages = _match(outcome, earlier, moves, next_id)
    transitions = _transitions(earlier, moves, _segment_of(lineages))
    return Change(model, model.last_version + 1, _segment_of(lineages), lineages, transitions)


def _count_moves(
    connection: Connection, outcome: Outcome, slots: Slots, model: Model, earlier: StoredVersion
) -> Moves:
    """From the model's current labels or, while nothing is published, from those of `earlier`."""
    earlier_run = earlier.run
    unseen: Counter[int] = Counter()
    for part in outcome.parts:
        unseen.update({number or NOISE: size for number, size in part.sizes().items()})
    moves: Moves = Counter()
    if earlier_run["key_kind"].replace("decimal", "text") == slots.keys.kind and not (
        is_renumbered(outcome, model.numbering) or is_rekeyed(outcome, earlier_run)
    ):
        if earlier_run["keyset"] != slots.keyset:
            slots = find_slots(connection, earlier_run["keyset"], slots.keys)
        origin = model.name if model.published_run else earlier_run["run_id"]
        for rows, before in earlier_clusters(connection, slots, origin):
            pairs = count_pairs(before, outcome.labels.clusters[rows])
            for old, new, n_rows in zip(*(each.tolist() for each in pairs), strict=True):
                moves[earlier.segment_of.get(old, NOISE), new] += n_rows
                unseen[new] -= n_rows
    return moves + Counter({(None, new): n_rows for new, n_rows in unseen.items()})


def _segment_of(lineages: list[Lineage]) -> dict[int, int]:
    return {each.cluster: each.segment_id for each in lineages if each.cluster}


def _transitions(earlier: StoredVersion, moves: Moves, segment_of: Mapping[int, int]) -> Rows:
    return [
        {
            "from_version": earlier.run["version"],
            "from_segment_id": old,
            "to_segment_id": segment_of.get(new, NOISE),
            "count": n_rows,
        }
        for (old, new), n_rows in moves.items()
    ]


def _match(outcome: Outcome, earlier: StoredVersion, moves: Moves, next_id: int) -> list[Lineage]:
    """Within each group. A run with no groups counts as one, whose value is None."""
    before: dict[str | None, StoredVersion] = dict(earlier.groups.items()) or {None: earlier}
    shared = _shared_rows(outcome, earlier, moves)
    lineages = []
    for part in outcome.parts:
        if own := before.pop(part.group_value, None):
            found = _match_part(part, own, shared[part.group_value], next_id, outcome.seed)
        else:
            found = match_segments({}, {}, sorted(part.numbers.tolist()), next_id)
        lineages += found
        next_id += sum(each.segment_id >= next_id for each in found)
    gone = [segment for each in before.values() for segment in each.segment_of.values()]
    return lineages + match_segments({}, dict.fromkeys(gone, 1), [], next_id)


def _shared_rows(
    outcome: Outcome, earlier: StoredVersion, moves: Moves
) -> Mapping[str | None, Flows]:
    """By group, the rows that both versions labelled. One that changed its group counts as new."""
    old_groups = {row["segment_id"]: row["group_value"] for row in earlier.clusters}
    new_groups = {n: part.group_value for part in outcome.parts for n in part.numbers.tolist()}
    shared: defaultdict[str | None, dict[tuple[int | None, int | None], int]] = defaultdict(dict)
    for (old, new), n_rows in moves.items():
        group = new_groups.get(new, old_groups.get(old))
        if old is not None and old_groups.get(old, group) == group:
            shared[group][None if old == NOISE else old, None if new == NOISE else new] = n_rows
    return shared


def _match_part(
    part: Part, earlier: StoredVersion, shared: Flows, next_id: int, seed: int
) -> list[Lineage]:
    # A refit on fewer rows shrinks every segment. One on more rows need not grow any of them.
    n_rows = sum(part.sizes().values())
    old_sizes = {
        row["segment_id"]: min(row["size"], row["share"] * n_rows) for row in earlier.clusters
    }
    return match_refit(
        shared, lambda: _place(part, earlier, seed), part.sizes(), old_sizes, next_id
    )


def _place(part: Part, earlier: StoredVersion, seed: int) -> Flows:
    """The segments that the earlier version would give to a sample of each cluster's rows."""
    rows = np.concatenate(sample_clusters(part.clustering, _PLACED_PER_CLUSTER, seed))
    columns = [column.take(rows) for column in part.features + part.described]
    labels = FrozenModel(earlier).place(columns, len(rows))
    if labels is None:
        return {}
    numbers = [*part.numbers.tolist(), None]
    return Counter(
        (earlier.segment_of.get(old + 1), numbers[new])
        for old, new in zip(labels.tolist(), part.clustering.labels[rows].tolist(), strict=True)
    )
