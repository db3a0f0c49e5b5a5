"""Adds a run to its model: a fit as the next version, a scoring as the rows' newest labels."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from sqlalchemy import Connection

from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.geometry.space import GOWER, Space
from dbcluster.core.models.matching import (
    Flows,
    Lineage,
    estimate_flows,
    match_segments,
    untraceable,
)
from dbcluster.core.prepare.transform import original_units
from dbcluster.db.results import models
from dbcluster.db.results.copy import Columns, Rows
from dbcluster.db.results.stored import load_version
from dbcluster.db.results.write import write_tables
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.pipeline.run import Run
from dbcluster.pipeline.tables import run_row
from dbcluster.runtime.rowwise import map_rows

_SAMPLE_PER_CLUSTER = 1000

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
    clusters, next_id = sorted(run.labelling.numbers.tolist()), model.last_segment_id + 1
    if model.baseline_run is None:
        earlier, overlap, lineages = None, [], match_segments({}, {}, clusters, next_id)
    else:
        earlier = FrozenModel(load_version(connection, model.baseline_run))
        overlap = models.member_overlap(connection, model, job)
        lineages = _match(run, earlier, overlap, next_id)
    segment_of = {each.cluster: each.segment_id for each in lineages if each.cluster}
    models.add_version(connection, model, [id for id in segment_of.values() if id >= next_id])

    is_outdated = (model.published_run or 0) > job.id
    if run.options.publish and is_outdated:
        tables["warnings"].append(_NOT_PUBLISHED)
    own_tables: dict[str, Any] = {
        "clusters": _with_segments(tables["clusters"], segment_of),
        "transitions": _transitions(earlier, overlap, segment_of) if earlier else [],
        "segment_events": [
            {"segment_id": each.segment_id, "event": each.event, "related": each.related}
            for each in lineages
        ],
        "stand_ins": _stand_ins(run),
    }
    write_tables(connection, job, tables | own_tables)
    if run.options.publish and not is_outdated:
        models.publish(connection, model, job.id)


def write_scoring(
    connection: Connection, run: Run, tables: dict[str, Any], model: models.Model
) -> None:
    job, version = run.job, run.scored_by
    assert version
    segment_of = version.segment_of
    write_tables(connection, job, {"runs": [run_row(run, version.stored.run["version"])]})
    clusters = _with_segments(tables["clusters"], segment_of)
    write_tables(connection, job, tables | {"clusters": clusters})

    # Segments that got no row are listed too, so that drift shows them emptying.
    empty = sorted(segment_of.keys() - set(run.labelling.numbers.tolist()))
    rows = [{"cluster": n, "segment_id": segment_of[n], "size": 0, "share": 0} for n in empty]
    write_tables(connection, job, {"clusters": rows})
    if model.published_run == job.base_run:
        overlap = models.add_scoring(connection, model, job)
        write_tables(connection, job, {"transitions": _transitions(version, overlap, segment_of)})


def _with_segments(clusters: Columns, segment_of: Mapping[int, int]) -> Columns:
    segment_ids = [segment_of[number] for number in clusters["cluster"].tolist()]
    return {**clusters, "segment_id": np.array(segment_ids, np.int32)}


def _transitions(
    earlier: FrozenModel, overlap: list[models.Overlap], segment_of: Mapping[int, int]
) -> Rows:
    return [
        {
            "from_version": earlier.stored.run["version"],
            "from_segment_id": old,
            "to_segment_id": segment_of.get(new, NOISE),
            "count": n_rows,
        }
        for old, new, n_rows in overlap
    ]


def _match(
    run: Run, earlier: FrozenModel, overlap: list[models.Overlap], next_id: int
) -> list[Lineage]:
    sizes: Counter[int | None] = Counter()
    shared: Counter[tuple[int | None, int | None]] = Counter()
    for old, number, n_rows in overlap:
        cluster = None if number == NOISE else number
        sizes[cluster] += n_rows
        if old is not None:
            shared[None if old == NOISE else old, cluster] += n_rows
    # A refit on a sample shrinks every segment, but an influx to one grows no other.
    old_sizes = {
        row["segment_id"]: min(row["size"], row["share"] * sizes.total())
        for row in earlier.stored.clusters
    }
    placed = _place(run, earlier, [number or NOISE for number in untraceable(shared, sizes)])
    flows = estimate_flows(shared, placed, sizes, old_sizes)
    return match_segments(flows, old_sizes, sorted(filter(None, sizes)), next_id)


def _place(run: Run, earlier: FrozenModel, clusters: list[int]) -> Flows:
    """The segments that the earlier version would give to a sample of these clusters' rows."""
    assert run.data.prepared
    if not clusters:
        return {}
    samples = _samples(run)
    rows = np.concatenate([samples[number] for number in clusters])
    columns = [column.take(rows) for column in run.data.prepared.features + run.data.described]
    labels = earlier.place(columns, len(rows))
    if labels is None:
        return {}
    numbers = run.labelling.numbered(run.labelling.clustering.labels[rows])
    return Counter(
        (earlier.segment_of.get(label + 1), None if number == NOISE else number)
        for label, number in zip(labels.tolist(), numbers.tolist(), strict=True)
    )


def _stand_ins(run: Run) -> Columns:
    prepared, numbers = run.data.prepared, run.labelling.numbers
    if not prepared or not prepared.features or not len(numbers):
        return {}
    if run.labelling.clustering.medoids is None and prepared.space.has_coordinates:
        return {}
    samples = _samples(run)
    means = np.array([_mean(prepared.space.take(samples[number])) for number in numbers.tolist()])
    centres = original_units(prepared.recipe, means)
    return {"cluster": numbers, "centre": centres, "scaled_centre": means}


@np.errstate(invalid="ignore")
def _mean(space: Space) -> Floats:
    """Of the values that are there. A gower category takes its commonest."""
    mean = np.nansum(space.points, axis=0) / np.isfinite(space.points).sum(axis=0)
    if space.metric == GOWER:
        for place in np.flatnonzero(space.table[1] * np.isfinite(mean)):
            codes = space.points[:, place]
            mean[place] = np.bincount(codes[np.isfinite(codes)].astype(np.int64)).argmax()
    return mean / (np.linalg.norm(mean) or 1.0) if space.is_spherical else mean


def _samples(run: Run) -> dict[int, Ints]:
    """Some rows of each cluster and of the noise, by number."""
    clustering = run.labelling.clustering
    labels = clustering.labels
    sizes = np.append(clustering.sizes, len(labels) - clustering.sizes.sum())  # NOISE is last

    def draw(rows: range, chunk: Labels) -> Ints:
        draws = np.random.default_rng([run.options.seed, rows.start]).random(len(rows))
        return rows.start + np.flatnonzero(draws * sizes[chunk] < _SAMPLE_PER_CLUSTER)

    rows = np.concatenate(map_rows(draw, range(len(labels)), labels))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    groups = np.split(rows, np.searchsorted(labels[rows], np.arange(clustering.k)))
    return dict(zip([NOISE, *run.labelling.numbers.tolist()], groups, strict=True))
