"""The prepare phase: from the source's columns to the rows that take part."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from dbcluster.core.data.columns import Column, Kind
from dbcluster.core.data.findings import Caution
from dbcluster.core.explain import WholeSource
from dbcluster.core.prepare import Exclusions, Prepared, Recipe, prepare, prepare_as_before
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.pairs import space_from_pairs
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.source import Field, Source
from dbcluster.options import Options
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
    truth: Column | None = None
    given_labels: Column | None = None
    cautions: tuple[Caution, ...] = ()
    whole: WholeSource | None = None  # where rows were excluded


def prepare_dataset(source: Source, options: Options, recipe: Recipe | None) -> Dataset:
    """With a `recipe`, the rows are prepared as that earlier fit's were."""
    if source.keys is None:
        return _from_pairs(source)
    exclusions = Exclusions(len(source.keys), source.keys.text)
    features, described, truth, labels = (
        [as_column(field) for field in source.with_role(role)]
        for role in ("feature", "describe", "truth", "labels")
    )
    candidates = [as_column(field) for field in source.with_role("candidate")]
    numbers = [column for column in candidates if column.kind in ("number", "money")]
    features += numbers or [column for column in candidates if column.kind == "vector"]
    for column in labels:
        exclusions.add(missing_rows(column.values), f'"{column.name}" is NULL')

    prepared = None
    if recipe is not None:
        prepared = prepare_as_before(features, recipe, exclusions)
    elif features:
        prepared = prepare(features, options, exclusions)
    return Dataset(
        source.keys,
        exclusions,
        _kept(source.keys, exclusions),
        prepared,
        exclusions.keep(described),
        next(iter(exclusions.keep(truth)), None),
        next(iter(exclusions.keep(labels)), None),
        exclusions.cautions() + (prepared.cautions if prepared else ()),
        WholeSource(features + described, exclusions.kept) if exclusions.reasons else None,
    )


def _kept(keys: Keys, exclusions: Exclusions) -> Keys:
    return Keys(keys.kind, keep_rows(keys.values, exclusions.kept)) if exclusions.reasons else keys


def as_column(field: Field) -> Column:
    slot = field.slot
    kind = cast(Kind, "vector" if slot.channel == "vectors" else slot.kind)
    return Column(slot.name, kind, field.values, field.names, slot.needs_cast, slot.expression)


def _from_pairs(source: Source) -> Dataset:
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
    return Dataset(keys, Exclusions(len(keys)), keys, prepared, [])
