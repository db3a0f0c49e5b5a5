"""The steps in order: leave rows out, fit or reuse a recipe, and apply it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbcluster.core.data.columns import Column
from dbcluster.core.data.findings import Caution
from dbcluster.core.geometry.space import Space
from dbcluster.core.prepare.exclusions import Exclusions
from dbcluster.core.prepare.fitting import fit_recipe
from dbcluster.core.prepare.recipe import Recipe, missing_policy
from dbcluster.core.prepare.transform import apply_recipe, zero_vectors
from dbcluster.options import Options


@dataclass(frozen=True)
class Prepared:
    space: Space
    recipe: Recipe
    features: list[Column]  # the kept rows, in original units
    cautions: tuple[Caution, ...] = ()


def prepare(columns: Sequence[Column], options: Options, exclusions: Exclusions) -> Prepared:
    """Fit a recipe and apply it. Rows that can't be used are added to `exclusions`."""
    exclusions.add_missing(columns, missing_policy(options))
    kept = exclusions.keep(columns)
    recipe, cautions = fit_recipe(kept, options)
    return _finish(kept, recipe, exclusions, cautions)


def prepare_as_before(
    columns: Sequence[Column], recipe: Recipe, exclusions: Exclusions
) -> Prepared:
    exclusions.add_missing(columns, recipe.missing)
    return _finish(exclusions.keep(columns), recipe, exclusions, ())


def _finish(
    kept: list[Column], recipe: Recipe, exclusions: Exclusions, cautions: tuple[Caution, ...]
) -> Prepared:
    space = apply_recipe(kept, recipe)
    if recipe.distance == "cosine" and (zero := zero_vectors(space)).any():
        exclusions.add_among_kept(zero, "a zero vector has no direction for the cosine distance")
        space, kept = space.keep(~zero), [column.keep(~zero) for column in kept]
    return Prepared(space, recipe, kept, cautions)
