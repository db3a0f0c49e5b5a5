"""Applies a recipe to columns, and turns points back into original units."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats
from dbcluster.core.data.columns import Column
from dbcluster.core.geometry.space import METRICS, NO_TABLE, Space
from dbcluster.core.prepare.recipe import Feature, Recipe, filled_and_logged
from dbcluster.errors import InputError
from dbcluster.runtime.rowwise import map_rows, zeros_beside

_UNSEEN = -1.0
_LARGEST = 1e140  # sums of squares stay finite below this


def apply_recipe(columns: Sequence[Column], recipe: Recipe) -> Space:
    readers = [_reader(*pair) for pair in zip(columns, recipe.features, strict=True)]
    places = _places(recipe)
    width = places[-1].stop
    points = zeros_beside(columns[0].values, 3 if recipe.distance == "haversine" else width)

    def fill(*chunks: Floats) -> None:
        *values, out = chunks
        # Scalars are gathered column by column, which is faster than writing across rows.
        # The padding keeps a row's values out of one cache set.
        block = out if len(places) == 1 else np.empty((width, len(out) + 8)).T[:-8]
        for feature, read, chunk, place in zip(
            recipe.features, readers, values, places, strict=True
        ):
            _transform(recipe, feature, read(chunk).reshape(len(out), -1), block[:, place])
        if recipe.distance == "haversine":
            block = _on_globe(block, recipe)
        if block is not out:
            out[:] = block
        if recipe.distance == "cosine":
            _to_unit_length(out)

    # Enough rows to outweigh a numpy call for each feature, and few enough for the cache.
    size = max(512, min(max(2**18, 2**13 * len(places)), 2**21) // width)
    map_rows(fill, *(column.values for column in columns), writes=[points], size=size)
    table = _gower_table(recipe) if recipe.distance == "gower" else NO_TABLE
    return Space(points, METRICS[recipe.distance], table)


def zero_vectors(space: Space) -> Bools:
    return np.concatenate(
        map_rows(lambda rows: np.einsum("ij,ij->i", rows, rows) == 0, space.points, size=8192)
    )


@np.errstate(over="ignore")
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


def recoder(column: Column, categories: Sequence[str]) -> Callable[[Floats], Floats]:
    """Turns the column's values into positions in other `categories`; -1 where they lack one."""
    if list(column.categories) == list(categories):
        return np.asarray
    known = {name: code for code, name in enumerate(categories)}
    # As in predict(), which has to allow for the padding of char(n).
    found = [known.get(name, known.get(name.rstrip(" "), _UNSEEN)) for name in column.categories]
    codes = np.array([*found, np.nan])
    return lambda values: codes[np.nan_to_num(values, nan=-1).astype(np.int64)]


def _places(recipe: Recipe) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(recipe.widths(), initial=0))]


def _multiplier(recipe: Recipe, feature: Feature) -> float:
    """Gower weighs a feature in the distance, not in the point."""
    return 1.0 if recipe.distance == "gower" else feature.weight


def _reader(column: Column, feature: Feature) -> Callable[[Floats], Floats]:
    """Puts the column's values in the terms that the feature was fitted in."""
    if column.width != len(feature.center):
        raise InputError(
            f'"{feature.name}" has {column.width} values, but the model was fitted on '
            f"{len(feature.center)}. Score vectors of the same length, or refit."
        )
    return recoder(column, feature.categories) if feature.kind == "category" else np.asarray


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
