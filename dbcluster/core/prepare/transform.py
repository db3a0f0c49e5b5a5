"""Applies a recipe to columns in one pass, and turns points back into the table's units."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats
from dbcluster.core.data.columns import Column
from dbcluster.core.geometry.space import METRICS, NO_TABLE, Space
from dbcluster.core.prepare.recipe import Feature, Recipe
from dbcluster.core.prepare.steps import apply_steps, as_rows, undo_steps
from dbcluster.errors import InputError
from dbcluster.runtime.rowwise import map_rows, zeros_beside

_UNSEEN = -1.0
_LARGEST = 1e140  # sums of squares stay finite below this


def apply_recipe(columns: Sequence[Column], recipe: Recipe) -> Space:
    readers = [_reader(*pair) for pair in zip(columns, recipe.features, strict=True)]
    slices = _slices(recipe)
    width = slices[-1].stop
    n_dimensions = apply_steps(recipe.row_steps, np.zeros((1, width))).shape[1]
    points = zeros_beside(columns[0].values, n_dimensions)

    def fill(*chunks: Floats) -> None:
        *values, out = chunks
        parts = (
            _transform(feature, read(chunk))
            for feature, read, chunk in zip(recipe.features, readers, values, strict=True)
        )
        rows = _side_by_side(parts, slices, len(out))
        if recipe.distance == "haversine":
            _require_on_globe(rows, recipe)
        out[:] = apply_steps(recipe.row_steps, rows)

    # Enough rows to outweigh a numpy call for each feature, and few enough for the cache.
    size = max(512, min(max(2**18, 2**13 * len(slices)), 2**21) // width)
    map_rows(fill, *(column.values for column in columns), writes=[points], size=size)
    table = _gower_table(recipe) if recipe.distance == "gower" else NO_TABLE
    return Space(points, METRICS[recipe.distance], table)


def zero_vectors(space: Space) -> Bools:
    return np.concatenate(
        map_rows(lambda rows: np.einsum("ij,ij->i", rows, rows) == 0, space.points, size=8192)
    )


@np.errstate(over="ignore")
def original_units(recipe: Recipe, points: Floats) -> Floats:
    """A column for each of the features' dimensions; NaN where the points don't tell."""
    rows = undo_steps(recipe.row_steps, points)
    values = np.full(rows.shape, np.nan)
    for feature, part in zip(recipe.features, _slices(recipe), strict=True):
        if feature.kind != "category" or feature.is_one_hot:
            values[:, part] = undo_steps(feature.steps, rows[:, part])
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


def _slices(recipe: Recipe) -> list[slice]:
    """Where each feature's numbers lie in a row."""
    return [slice(*ends) for ends in pairwise(accumulate(recipe.widths(), initial=0))]


def _reader(column: Column, feature: Feature) -> Callable[[Floats], Floats]:
    """Puts the column's values in the terms that the feature was fitted in."""
    if column.width != feature.width:
        raise InputError(
            f'"{feature.name}" has {column.width} values, but the model was fitted on '
            f"{feature.width}. Score vectors of the same length, or refit."
        )
    return recoder(column, feature.categories) if feature.kind == "category" else np.asarray


@np.errstate(over="ignore", invalid="ignore")
def _transform(feature: Feature, values: Floats) -> Floats:
    out = apply_steps(feature.steps, as_rows(values))
    if np.fmax.reduce(out, None, initial=0) > _LARGEST or (
        np.fmin.reduce(out, None, initial=0) < -_LARGEST
    ):
        raise InputError(
            f'"{feature.name}" has values too large to measure distances with. Fix those rows, or '
            'name it in the option "log".'
        )
    return out


def _side_by_side(parts: Iterator[Floats], slices: list[slice], n_rows: int) -> Floats:
    if len(slices) == 1:
        return next(parts)
    # Filling whole columns is faster than writing across rows. The padding keeps a row's values
    # from falling into one cache set.
    rows = np.empty((slices[-1].stop, n_rows + 8)).T[:-8]
    for part, columns in zip(parts, slices, strict=True):
        rows[:, columns] = part
    return rows


def _require_on_globe(degrees: Floats, recipe: Recipe) -> None:
    for feature, values, limit in zip(recipe.features, degrees.T, (90, 360), strict=True):
        if abs(worst := values[np.abs(values).argmax()]) > limit:
            raise InputError(
                f'"{feature.name}" holds {worst:g}, which is not on the globe. Name latitude first '
                "and longitude second, both in degrees."
            )


def _gower_table(recipe: Recipe) -> Floats:
    rows = [(feature.weight, feature.kind == "category") for feature in recipe.features]
    return np.ascontiguousarray(np.repeat(np.array(rows, np.float64), recipe.widths(), axis=0).T)
