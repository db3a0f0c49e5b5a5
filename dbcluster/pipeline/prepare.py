"""The prepare phase: from the source's columns to the rows that take part."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import Column
from dbcluster.core.data.findings import Caution
from dbcluster.core.data.weights import NO_WEIGHTS
from dbcluster.core.explain import WholeSource
from dbcluster.core.prepare import Exclusions, Prepared, Recipe, prepare, prepare_as_before
from dbcluster.core.prepare.cautions import repair_cautions
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.pairs import space_from_pairs
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.source import Source
from dbcluster.db.queue import Job
from dbcluster.db.results.copy import Rows
from dbcluster.options import Options
from dbcluster.pipeline.columns import (
    Parts,
    as_column,
    choose_parts,
    column_rows,
    keys_as_place_names,
    parts_as_before,
)
from dbcluster.pipeline.read import Reading
from dbcluster.pipeline.row_weights import read_weights
from dbcluster.pipeline.stored_recipe import load_recipe
from dbcluster.runtime import memory
from dbcluster.runtime.rowwise import keep_rows


@dataclass(frozen=True)
class Dataset:
    """`all_keys` and `exclusions` cover the whole source, and the rest only the kept rows."""

    all_keys: Keys
    exclusions: Exclusions
    keys: Keys
    prepared: Prepared | None  # None where labels are only compared with the truth
    described: list[Column]
    options: Options  # with what was left to the data filled in
    column_rows: Rows  # what became of each column of the source
    truth: Column | None = None
    given_labels: Column | None = None
    cautions: tuple[Caution, ...] = ()
    whole: WholeSource | None = None  # where rows were excluded or values repaired

    @property
    def weights(self) -> Floats:
        """Of the kept rows; empty without the option "row_weight"."""
        if self.prepared:
            return self.prepared.space.weights
        return self.given_labels.weights if self.given_labels else NO_WEIGHTS


def prepare_dataset(job: Job, reading: Reading) -> Dataset:
    """A cut or a scoring prepares its rows by the stored recipe of the run that it builds on."""
    source, base = reading.source, reading.version or reading.tree
    if source.keys is None:
        return _from_pairs(job, source, reading.options)
    exclusions = Exclusions(len(source.keys), source.keys.text, needs_most=job.task != "score")
    weights, weight_cautions = read_weights(source, needs_some=job.task != "score")
    truth, labels = (
        [as_column(field, weights) for field in source.with_role(role)]
        for role in ("truth", "labels")
    )
    for column in labels:
        exclusions.add(missing_rows(column.values), f'"{column.name}" is NULL')

    prepared: Prepared | None
    if base:
        recipe = load_recipe(base.recipe)
        parts = parts_as_before(job, source, weights, reading.options, recipe, base.recipe.options)
        prepared = prepare_as_before([each.column for each in parts.features], recipe, exclusions)
    else:
        parts = choose_parts(job, source, weights, reading.options)
        prepared = prepare(parts.features, parts.options, exclusions) if parts.features else None

    # A rule is a condition on the source, so it is counted on the columns as they are there.
    is_changed = exclusions.reasons or any(each.codes or each.spellings for each in parts.used)
    raw = [
        as_column(field)
        for field in source.fields
        if field.slot.role not in ("truth", "labels", "weight")
    ]
    keys = _kept(source.keys, exclusions)
    return Dataset(
        source.keys,
        exclusions,
        keys,
        prepared,
        exclusions.keep(parts.described) + keys_as_place_names(job, keys, parts.options),
        parts.options,
        column_rows(job, parts, prepared.recipe if prepared else None),
        next(iter(exclusions.keep(truth)), None),
        next(iter(exclusions.keep(labels)), None),
        exclusions.cautions()
        + weight_cautions
        + repair_cautions(parts.used)
        + (prepared.cautions if prepared else ()),
        WholeSource(raw, exclusions.kept) if is_changed else None,
    )


def _kept(keys: Keys, exclusions: Exclusions) -> Keys:
    return Keys(keys.kind, keep_rows(keys.values, exclusions.kept)) if exclusions.reasons else keys


def _from_pairs(job: Job, source: Source, options: Options) -> Dataset:
    first, second, distances = source.fields
    kind = first.slot.kind if first.slot.kind == second.slot.kind else "text"
    names = np.array([name.encode() for name in sorted({*first.names, *second.names})])
    keys = Keys(kind, names.astype(np.int64) if kind == "int" else names)
    if (order := keys.order()) is not None:
        keys = keys.take(order)
    row_of = {keys.text(row): row for row in range(len(keys))}
    first_rows, second_rows = (
        np.array([row_of[name] for name in side.names])[side.values.astype(np.int64)]
        for side in (first, second)
    )
    memory.require(80 * len(first_rows), "the matrix of distances", "Use fewer rows")
    space = space_from_pairs(first_rows, second_rows, distances.values, len(keys), keys.text)
    prepared = Prepared(space, Recipe([], "precomputed", "error"), [])
    columns = column_rows(job, Parts([], [], options), None)
    return Dataset(keys, Exclusions(len(keys)), keys, prepared, [], options, columns)
