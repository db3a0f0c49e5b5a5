"""Applies a recipe to columns in one pass, and turns points back into the table's units."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from scipy.sparse import csr_array

from dbcluster.core.data.arrays import Bools, Floats, Ints, Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.data.counting import cluster_weights
from dbcluster.core.data.weights import or_ones
from dbcluster.core.geometry.space import METRICS, NO_TABLE, Space
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.recipe import NO_BOUNDS, Feature, Recipe
from dbcluster.core.prepare.steps import Single, apply_steps, as_rows, undo_steps
from dbcluster.errors import InputError
from dbcluster.runtime.rowwise import map_rows, per_row, sum_rows, zeros_beside

_UNSEEN = -1.0
_LARGEST = 1e140  # sums of squares stay finite below this


def apply_recipe(columns: Sequence[Column], recipe: Recipe) -> Space:
    n_dimensions = apply_steps(recipe.row_steps, np.zeros((1, sum(recipe.widths())))).shape[1]
    points = zeros_beside(columns[0].values, n_dimensions)
    prepare = _preparer(columns, recipe)

    def fill(*chunks: Floats) -> None:
        chunks[-1][:] = prepare(*chunks[:-1])

    map_rows(fill, *(each.values for each in columns), writes=[points], size=_chunk_rows(recipe))
    table = _gower_table(recipe) if recipe.distance == "gower" else NO_TABLE
    return Space(points, METRICS[recipe.distance], table, columns[0].weights)


def prepared_rows(columns: Sequence[Column], recipe: Recipe) -> Floats:
    """The points of a sample, whose columns are in memory."""
    return _preparer(columns, recipe)(*(each.values for each in columns))


def cluster_means(columns: Sequence[Column], recipe: Recipe, labels: Labels, k: int) -> Floats:
    """Each cluster's mean point. Noise is left out."""
    prepare = _preparer(columns, recipe)

    def add_up(own: Labels, weights: Floats, *chunks: Floats) -> Floats:
        rows = np.flatnonzero(own >= 0)
        members = csr_array(
            (or_ones(weights, len(own))[rows], (own[rows], rows)), shape=(k, len(own))
        )
        return members @ np.ascontiguousarray(prepare(*chunks))

    weights, values = columns[0].weights, (each.values for each in columns)
    sums = sum_rows(add_up, labels, weights, *values, size=_chunk_rows(recipe))
    sizes = cluster_weights(labels, weights, k)
    return sums / np.where(sizes > 0, sizes, np.nan)[:, None]


def _preparer(columns: Sequence[Column], recipe: Recipe) -> Callable[..., Floats]:
    """Gives the function from a chunk of each column to the points of those rows."""
    readers = [_reader(*pair) for pair in zip(columns, recipe.features, strict=True)]
    # Rounding is a pass of its own, which values that were read in single precision can skip.
    steps = [
        [step for step in feature.steps if not (column.is_single and isinstance(step, Single))]
        for column, feature in zip(columns, recipe.features, strict=True)
    ]
    slices = _slices(recipe)

    def prepare(*chunks: Floats) -> Floats:
        parts = (
            apply_steps(own_steps, as_rows(read(chunk)))
            for own_steps, read, chunk in zip(steps, readers, chunks, strict=True)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            rows = _side_by_side(parts, slices, len(chunks[0]))
        _require_measurable(rows, recipe)
        if recipe.distance == "haversine":
            _require_on_globe(rows, recipe)
        return apply_steps(recipe.row_steps, rows)

    return prepare


def _chunk_rows(recipe: Recipe) -> int:
    """Enough rows to outweigh a numpy call for each feature, and few enough for the cache."""
    widths = recipe.widths()
    return max(512, min(max(2**18, 2**13 * len(widths)), 2**21) // sum(widths))


def far_rows(columns: Sequence[Column], recipe: Recipe) -> Ints:
    """The rows with a value or a vector's length beyond its feature's bounds."""
    bounded = [i for i, feature in enumerate(recipe.features) if feature.bounds != NO_BOUNDS]
    if not bounded:
        return np.arange(0)
    bounds = [recipe.features[i].bounds for i in bounded]

    def find(rows: range, *chunks: Floats) -> Ints:
        sizes = [chunk if chunk.ndim == 1 else lengths_of(chunk) for chunk in chunks]
        beyond = [
            np.isfinite(values) & ((values < low) | (values > high))
            for values, (low, high) in zip(sizes, bounds, strict=True)
        ]
        return rows.start + np.flatnonzero(np.any(beyond, axis=0))

    rows = range(len(columns[0].values))
    return np.concatenate(
        [np.arange(0), *map_rows(find, rows, *(columns[i].values for i in bounded))]
    )


def lengths_of(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors), dtype=np.float64)


def zero_vectors(space: Space) -> Bools:
    return per_row(lambda rows: lengths_of(rows) == 0, space.points, dtype=np.bool_, size=8192)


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
        if missing_rows(column.values).all():  # no vector was there to tell the length
            width = feature.width
            return lambda values: np.full((len(values), width), np.nan)
        raise InputError(
            f'"{feature.name}" has {column.width} values, but the model was fitted on '
            f"{feature.width}. Score vectors of the same length, or refit."
        )
    return recoder(column, feature.categories) if feature.kind == "category" else np.asarray


def _require_measurable(rows: Floats, recipe: Recipe) -> None:
    def is_too_large(values: Floats) -> bool:
        low, high = (each.reduce(values, None, initial=0) for each in (np.fmin, np.fmax))
        return bool(low < -_LARGEST or high > _LARGEST)

    if is_too_large(rows):
        pairs = zip(recipe.features, _slices(recipe), strict=True)
        name = next(feature.name for feature, part in pairs if is_too_large(rows[:, part]))
        raise InputError(
            f'"{name}" has values too large to measure distances with. Fix those rows, or '
            'name it in the option "log".'
        )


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
