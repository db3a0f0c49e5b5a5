"""Applies a recipe to columns, and turns points back into original units."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from dbcluster.core.arrays import Bools, Floats
from dbcluster.core.columns import Column
from dbcluster.core.prepare.recipe import Feature, Recipe, filled_and_logged
from dbcluster.core.space import METRICS, NO_TABLE, Space
from dbcluster.errors import InputError
from dbcluster.threads import map_ranges

_UNSEEN = -1.0
_LARGEST = 1e140  # sums of squares stay finite below this


def apply_recipe(columns: Sequence[Column], recipe: Recipe) -> Space:
    pairs = list(zip(columns, recipe.features, strict=True))
    values = [_comparable(column, feature) for column, feature in pairs]
    places = _places(recipe)
    n_rows, width = len(values[0]), places[-1].stop
    points = np.empty((n_rows, 3 if recipe.distance == "haversine" else width))

    def fill(start: int, stop: int) -> None:
        out = points[start:stop]
        # Scalars are gathered column by column, which is faster than writing across rows.
        block = out if len(places) == 1 else np.empty((width, stop - start)).T
        for feature, column, place in zip(recipe.features, values, places, strict=True):
            _transform(recipe, feature, column[start:stop], block[:, place])
        if recipe.distance == "haversine":
            block = _on_globe(block, recipe)
        out[:] = block
        if recipe.distance == "cosine":
            _to_unit_length(out)

    map_ranges(fill, n_rows, max(512, 2**18 // width))
    table = _gower_table(recipe) if recipe.distance == "gower" else NO_TABLE
    return Space(points, METRICS[recipe.distance], table)


def zero_vectors(space: Space) -> Bools:
    def check(start: int, stop: int) -> Bools:
        rows = space.points[start:stop]
        return np.einsum("ij,ij->i", rows, rows) == 0

    return np.concatenate(map_ranges(check, space.n_rows, 8192))


def original_units(recipe: Recipe, points: Floats) -> Floats:
    """A column for each of the recipe's dimensions; NaN where the points don't tell."""
    if recipe.distance == "haversine":
        x, y, z = points.T
        return np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], axis=1))
    values = np.full(points.shape, np.nan)
    for feature, place in zip(recipe.features, _places(recipe), strict=True):
        weight = _multiplier(recipe, feature)
        if weight == 0 or (feature.kind == "category" and not recipe.is_one_hot(feature)):
            continue
        found = points[:, place] / weight * feature.spread + feature.center
        values[:, place] = np.sign(found) * np.expm1(np.abs(found)) if feature.log else found
    return values


def category_codes(column: Column, categories: Sequence[str]) -> Floats:
    """The column's values as positions in other `categories`, and -1 where they lack it."""
    if list(column.categories) == list(categories):
        return column.values
    known = {name: code for code, name in enumerate(categories)}
    codes = np.array([*(known.get(name, _UNSEEN) for name in column.categories), np.nan])
    return codes[np.nan_to_num(column.values, nan=-1).astype(np.int64)]


def _places(recipe: Recipe) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(recipe.widths(), initial=0))]


def _multiplier(recipe: Recipe, feature: Feature) -> float:
    """Gower weighs a feature in the distance, not in the point."""
    return 1.0 if recipe.distance == "gower" else feature.weight


def _comparable(column: Column, feature: Feature) -> Floats:
    """Rows by elements, in the terms that the feature was fitted in."""
    values = column.values
    if feature.kind == "category":
        values = category_codes(column, feature.categories)
    values = values.reshape(len(values), -1)
    if values.shape[1] != len(feature.center):
        raise InputError(
            f'"{feature.name}" has {values.shape[1]} values, but the model was fitted on '
            f"{len(feature.center)}. Score vectors of the same length, or refit."
        )
    return values


@np.errstate(over="ignore", invalid="ignore")
def _transform(recipe: Recipe, feature: Feature, values: Floats, out: Floats) -> None:
    values = filled_and_logged(values, feature.fill, feature.log)
    if recipe.is_one_hot(feature):
        out[:] = values == np.arange(out.shape[1])
    else:
        np.subtract(values, feature.center, out=out)
        if (feature.spread != 1).any():
            out /= feature.spread
    if (multiplier := _multiplier(recipe, feature)) != 1:
        out *= multiplier
    if out.max() > _LARGEST or out.min() < -_LARGEST:
        raise InputError(
            f'"{feature.name}" has values too large to measure distances with. Fix those rows, or '
            'name it in the option "log".'
        )


def _to_unit_length(rows: Floats) -> None:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows /= np.where(lengths > 0, lengths, np.inf)[:, None]


def _on_globe(degrees: Floats, recipe: Recipe) -> Floats:
    for feature, values, limit in zip(recipe.features, degrees.T, (90, 360), strict=True):
        if abs(worst := values[np.abs(values).argmax()]) > limit:
            raise InputError(
                f'"{feature.name}" holds {worst:g}, which is not on the globe. Name latitude first '
                "and longitude second, both in degrees."
            )
    latitude, longitude = np.radians(degrees.T)
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], axis=1)


def _gower_table(recipe: Recipe) -> Floats:
    rows = [(feature.weight, feature.kind == "category") for feature in recipe.features]
    return np.ascontiguousarray(np.repeat(np.array(rows, np.float64), recipe.widths(), axis=0).T)
