"""Preparation from start to end: leave rows out, fit or reuse a recipe, and apply it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.data.columns import Column, keep_columns
from dbcluster.core.data.counting import category_counts
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.geometry.space import Space
from dbcluster.core.prepare.cautions import unseen_cautions
from dbcluster.core.prepare.exclusions import Exclusions
from dbcluster.core.prepare.fit_recipe import fit_recipe
from dbcluster.core.prepare.recipe import Recipe
from dbcluster.core.prepare.survey import Survey
from dbcluster.core.prepare.transform import (
    apply_recipe,
    cluster_means,
    far_rows,
    original_units,
    zero_vectors,
)
from dbcluster.errors import UnfitRowsError
from dbcluster.options import Options
from dbcluster.runtime.rowwise import per_row


@dataclass(frozen=True)
class Prepared:
    space: Space
    recipe: Recipe
    features: list[Column]  # the kept rows, in original units
    cautions: tuple[Caution, ...] = ()
    measures: tuple[Measure, ...] = ()
    far_rows: Ints = field(default_factory=lambda: np.arange(0))  # with a value out of bounds

    def centres_in_table_units(self, centres: Floats, labels: Labels) -> Floats:
        """Principal components tell only part of a centre, so then the clusters' means serve."""
        whole = self.recipe.unreduced
        if whole.row_steps != self.recipe.row_steps:
            own = per_row(np.asarray, labels, dtype=np.int32)
            own[self.far_rows] = NOISE
            centres = cluster_means(self.features, whole, own, len(centres))
        return original_units(whole, centres)


def prepare(surveys: Sequence[Survey], options: Options, exclusions: Exclusions) -> Prepared:
    """Fit a recipe and apply it. Rows that can't be used are added to `exclusions`."""
    columns = [each.column for each in surveys]
    weighs = [
        options.weights.get(each.column.name) != 0
        and not (each.is_empty if options.distance == "gower" else each.is_constant)
        for each in surveys
    ]
    exclusions.add_missing(columns, options.missing, weighs)
    kept = exclusions.keep(columns)
    if len(kept[0].weights) and not kept[0].weights.any():
        raise UnfitRowsError(
            f"every row with a weight above 0 would be left out: {exclusions.reasons[0]}. "
            "Fill in those rows."
        )
    recipe, cautions, measures = fit_recipe(kept, surveys, options)
    return _finish(kept, recipe, exclusions, cautions, measures)


def prepare_as_before(
    columns: Sequence[Column], recipe: Recipe, exclusions: Exclusions
) -> Prepared:
    """`columns` are repaired as the recipe's were."""
    exclusions.add_missing(columns, recipe.missing, [each.weight > 0 for each in recipe.features])
    kept = exclusions.keep(columns)
    unseen = {
        column.name: _unseen_categories(column, feature.categories)
        for column, feature in zip(kept, recipe.features, strict=True)
        if feature.kind == "category" and feature.weight > 0
    }
    return _finish(kept, recipe, exclusions, unseen_cautions(unseen), ())


def _unseen_categories(column: Column, known: Sequence[str]) -> dict[str, int]:
    seen = set(known)
    counts = zip(column.categories, category_counts(column).tolist(), strict=True)
    return {name: n for name, n in counts if n and seen.isdisjoint((name, name.rstrip(" ")))}


def _finish(
    kept: list[Column],
    recipe: Recipe,
    exclusions: Exclusions,
    cautions: tuple[Caution, ...],
    measures: tuple[Measure, ...],
) -> Prepared:
    space = apply_recipe(kept, recipe)
    if recipe.distance == "cosine" and (zero := zero_vectors(space)).any():
        exclusions.add_among_kept(zero, "a zero vector has no direction for the cosine distance")
        space, kept = space.keep(~zero), keep_columns(kept, ~zero)
    return Prepared(space, recipe, kept, cautions, measures, far_rows(kept, recipe))
