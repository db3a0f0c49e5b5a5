"""Adds a run to its model: a fit as the next version, a scoring as the rows' newest labels."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from sqlalchemy import Connection

from dbcluster.core.arrays import sample_rows
from dbcluster.core.clustering import NOISE
from dbcluster.core.models.matching import Flows, Lineage, match_segments
from dbcluster.db import models
from dbcluster.db.copy import Rows
from dbcluster.db.results import write_tables
from dbcluster.db.stored import load_version
from dbcluster.worker.frozen import FrozenModel
from dbcluster.worker.run import Run
from dbcluster.worker.tables import run_row

_LEAST_SHARED = 0.3  # a cluster with a smaller share of known rows is matched by position
_POSITION_SAMPLE = 20_000

_NOT_PUBLISHED = {
    "code": "not_published",
    "message": "A run that was submitted later is already published, so this version is not. "
    "Use dbcluster.publish() to go back to it.",
}


def write_version(
    connection: Connection, run: Run, tables: dict[str, Any], model: models.Model
) -> None:
    job = run.job
    write_tables(connection, job, {"runs": [run_row(run, model.last_version + 1)]})
    overlap = models.member_overlap(connection, job) if model.published_run else []
    lineages = _match(connection, run, model, overlap)
    segment_of = {each.cluster: each.segment_id for each in lineages if each.cluster}
    models.add_version(
        connection, model, [id for id in segment_of.values() if id > model.last_segment_id]
    )

    outdated = (model.published_run or 0) > job.id
    if run.options.publish and outdated:
        tables["warnings"].append(_NOT_PUBLISHED)
    events = [
        {"segment_id": each.segment_id, "event": each.event, "related": each.related}
        for each in lineages
    ]
    _write(connection, run, tables | {"segment_events": events}, model, overlap, segment_of)
    if run.options.publish and not outdated:
        models.publish(connection, job)


def write_scoring(
    connection: Connection, run: Run, tables: dict[str, Any], model: models.Model
) -> None:
    assert run.scored_by
    job, version = run.job, run.scored_by.stored
    write_tables(connection, job, {"runs": [run_row(run, version.run["version"])]})
    is_published = model.published_run == job.base_run
    overlap = models.member_overlap(connection, job) if is_published else []
    segment_of = {row["cluster"]: row["segment_id"] for row in version.clusters}
    _write(connection, run, tables, model, overlap, segment_of)

    # Segments that got no row are listed too, so that drift shows them emptying.
    empty = sorted(segment_of.keys() - set(run.labelling.numbers.tolist()))
    rows = [{"cluster": n, "segment_id": segment_of[n], "size": 0, "share": 0} for n in empty]
    write_tables(connection, job, {"clusters": rows})
    if is_published:
        models.add_members(connection, job)


def _write(
    connection: Connection,
    run: Run,
    tables: dict[str, Any],
    model: models.Model,
    overlap: list[Any],
    segment_of: Mapping[int, int],
) -> None:
    segment_ids = [segment_of[number] for number in run.labelling.numbers.tolist()]
    clusters = tables["clusters"] | {"segment_id": np.array(segment_ids, np.int32)}
    transitions: Rows = [
        {
            "from_version": model.published_version,
            "from_segment_id": old,
            "to_segment_id": segment_of.get(cluster, NOISE),
            "count": count,
        }
        for old, cluster, count in overlap
    ]
    write_tables(connection, run.job, tables | {"clusters": clusters, "transitions": transitions})


def _match(
    connection: Connection, run: Run, model: models.Model, overlap: list[Any]
) -> list[Lineage]:
    clusters = sorted(run.labelling.numbers.tolist())
    baseline = model.published_run or model.latest_run
    if baseline is None:
        return match_segments({}, {}, clusters, model.last_segment_id + 1)
    earlier = FrozenModel(load_version(connection, baseline))
    n_rows = len(run.data.keys)
    old_sizes = {row["segment_id"]: row["share"] * n_rows for row in earlier.stored.clusters}
    return match_segments(
        _flows(run, earlier, overlap), old_sizes, clusters, model.last_segment_id + 1
    )


def _flows(run: Run, earlier: FrozenModel, overlap: list[Any]) -> Flows:
    """Where each cluster's rows were before, scaled up to the cluster's size."""
    labelling = run.labelling
    counts = np.bincount(labelling.clustering.labels + 1, minlength=len(labelling.numbers) + 1)
    sizes = dict(zip([NOISE, *labelling.numbers.tolist()], counts.tolist(), strict=True))
    seen = {(old, cluster): count for old, cluster, count in overlap if old is not None}
    known = _by_cluster(seen)
    unknown = {cluster for cluster, size in sizes.items() if known[cluster] < _LEAST_SHARED * size}
    if unknown:
        seen = {pair: count for pair, count in seen.items() if pair[1] not in unknown}
        seen |= _by_position(run, earlier, unknown)
        known = _by_cluster(seen)
    return {
        (None if old == NOISE else old, None if new == NOISE else new): count
        * sizes[new]
        / known[new]
        for (old, new), count in seen.items()
    }


def _by_position(run: Run, earlier: FrozenModel, clusters: set[int]) -> Counter[tuple[int, int]]:
    """The segments that the earlier version would give to a sample of these clusters' rows."""
    assert run.data.prepared
    numbers = run.labelling.numbered(run.labelling.clustering.labels)
    rows = np.flatnonzero(np.isin(numbers, list(clusters)))
    firsts = np.unique(numbers[rows], return_index=True)[1]  # so that no cluster is missed
    rng = np.random.default_rng(run.options.seed)
    rows = rows[np.union1d(sample_rows(len(rows), _POSITION_SAMPLE, rng), firsts)]
    columns = [column.take(rows) for column in run.data.prepared.features + run.data.described]
    segment_ids = np.array([*(row["segment_id"] for row in earlier.stored.clusters), NOISE])
    before = segment_ids[earlier.place(columns, len(rows))]
    return Counter(zip(before.tolist(), numbers[rows].tolist(), strict=True))


def _by_cluster(counts: Mapping[tuple[int, int], int]) -> Counter[int]:
    totals: Counter[int] = Counter()
    for (_, cluster), count in counts.items():
        totals[cluster] += count
    return totals
