"""Fits a recipe: works out the steps that each feature takes, and their numbers."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.columns import Column
from dbcluster.core.data.counting import category_counts, category_weights
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.sampling import generator
from dbcluster.core.data.weights import sample_copies
from dbcluster.core.prepare.cautions import cautions_for, check_categories, is_heavily_skewed
from dbcluster.core.prepare.cleaning import known_spellings
from dbcluster.core.prepare.column_choice import find_coordinates, looks_like_an_id
from dbcluster.core.prepare.exclusions import has_missing
from dbcluster.core.prepare.moments import Moments, measure_moments, quantiles
from dbcluster.core.prepare.principal_components import fit_components
from dbcluster.core.prepare.prototypes import fit_prototypes
from dbcluster.core.prepare.recipe import NO_BOUNDS, Bounds, Feature, Recipe
from dbcluster.core.prepare.steps import (
    Blank,
    Fill,
    FillAlike,
    Globe,
    Log,
    OneHot,
    Scale,
    Single,
    Step,
    UnitLength,
    Weight,
    apply_steps,
    undo_steps,
)
from dbcluster.core.prepare.survey import ENOUGH_VALUES, Survey, map_columns
from dbcluster.core.prepare.tails import body_of, few_of, log_unit
from dbcluster.core.prepare.transform import far_rows, lengths_of, prepared_rows
from dbcluster.errors import InputError, UnfitRowsError
from dbcluster.options import Options
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import per_row

MAX_DIMENSIONS = 20_000

_MOST = sys.float_info.max
_PROTOTYPE_ROWS = 1000
_COMPONENT_ROWS = 20_000
_COMPONENT_VALUES = 20_000_000  # which wide vectors reach with fewer rows


class Fitted(NamedTuple):
    recipe: Recipe
    cautions: tuple[Caution, ...]
    measures: tuple[Measure, ...]


class _FittedFeature(NamedTuple):
    feature: Feature
    signs: dict[str, bool]  # by the code of their warning


def fit_recipe(columns: Sequence[Column], surveys: Sequence[Survey], options: Options) -> Fitted:
    """`columns` have the kept rows of the surveyed ones. No option may still be left to choose."""
    bounds = _far_bounds(surveys, options)

    def fit(i: int) -> _FittedFeature:
        if columns[i].kind == "category":
            return _fit_category(columns[i], options)
        return _fit_numbers(columns[i], surveys[i], bounds[i], options)

    fitted = map_columns(fit, range(len(columns)), len(columns[0].values))
    features = {each.feature.name: each.feature for each in fitted}
    if _cleans(options, "coordinates"):
        for pair in find_coordinates(surveys):
            features |= _in_proportion(*(features[each.column.name] for each in pair))
    recipe = Recipe(list(features.values()), options.distance, options.missing)
    if (n_dimensions := sum(recipe.widths())) > MAX_DIMENSIONS:
        raise InputError(
            f"the features make {n_dimensions:,} dimensions, over the limit of "
            f"{MAX_DIMENSIONS:,}. Use shorter vectors or fewer categories."
        )
    recipe, measures = _with_row_steps(recipe, columns, options)
    signs = {each.feature.name: each.signs for each in fitted}
    return Fitted(recipe, cautions_for(signs, options.missing), measures)


def _cleans(options: Options, treatment: str) -> bool:
    return treatment in (options.clean or ())


def _matrix(*rows: ArrayLike) -> Floats:
    return np.array(rows, np.float64).reshape(len(rows), -1)


def _fit_category(column: Column, options: Options) -> _FittedFeature:
    counts = category_counts(column)
    weights = category_weights(column) if len(column.weights) else counts
    categories = [name for name, weight in zip(column.categories, weights, strict=True) if weight]
    signs = {
        "numeric_text": check_categories(column.name, categories, int(counts.sum())),
        "constant_feature": len(categories) < 2,
        "imputed_values": _fills_gaps(options) and counts.sum() < len(column.values),
    }
    steps: list[Step] = []
    if options.missing == "impute":
        if not categories:
            raise _nothing_to_impute(column)
        steps.append(Fill(_matrix(weights[weights > 0].argmax())))
    if options.distance != "gower":
        steps.append(OneHot(_matrix(len(categories))))
    weight, weighting = _weight(column, options, len(categories) < 2, is_empty=not categories)
    spellings = known_spellings(column) if _cleans(options, "spellings") else None
    feature = Feature(column.name, "category", 1, categories, weight, steps + weighting, spellings)
    return _FittedFeature(feature, signs)


@np.errstate(over="ignore", invalid="ignore")  # values that large are refused when applied
def _fit_numbers(
    column: Column, survey: Survey, bounds: Bounds, options: Options
) -> _FittedFeature:
    # The column is already repaired, so only new rows need these steps.
    repairs: list[Step] = [Single()] if column.is_single else []
    if column.codes:
        repairs.append(Blank(_matrix(*column.codes)))
    steps: list[Step] = [Fill(_matrix(_fill(column)))] if options.missing == "impute" else []
    steps += _logging(survey, options)
    signs = {"imputed_values": _fills_gaps(options) and has_missing(column.values)}

    scale = _scale(column, options)
    is_constant = is_empty = False
    if options.distance != "haversine" and (column.kind != "vector" or scale != "none"):
        # Far values must not set the scale, so it is measured without them.
        measured = [*steps] if bounds == NO_BOUNDS else _without_far(steps, bounds)
        moments = measure_moments(column.values, measured, column.weights)
        is_empty = moments.is_empty
        # Unscaled, a constant still sets a row's direction.
        is_constant = moments.is_constant and (options.distance, scale) != ("cosine", "none")
        signs["constant_feature"] = is_constant
        if not is_constant and column.kind != "vector" and options.weights.get(column.name) != 0:
            is_as_given = not _cleans(options, "log_unit") and column.name not in options.log
            signs["heavy_skew"] = is_as_given and is_heavily_skewed(column, moments)
            signs["looks_like_id"] = looks_like_an_id(survey)
        if scale != "none" and not is_empty:
            center, spread = _center_and_spread(scale, moments, column, measured)
            if scale == "standard" and column.kind != "vector" and _cleans(options, "rare_values"):
                spread = np.fmax(spread, _least_spread(survey, moments, measured))
            steps.append(Scale(_safe_scale(center, spread, moments.constant_elements)))

    weight, weighting = _weight(column, options, is_constant, is_empty)
    steps = repairs + steps + weighting
    feature = Feature(column.name, column.kind, column.width, [], weight, steps, bounds=bounds)
    return _FittedFeature(feature, signs)


@kernel
def _safe_scale(centers: Floats, spreads: Floats, is_constant: Bools) -> Floats:
    """The numbers of a `Scale` that gives no NaN, and leaves a constant's rounding as small."""
    numbers = np.empty((2, len(centers)))
    for f, center in enumerate(centers):
        numbers[0, f] = 0.0 if np.isnan(center) else min(max(center, -_MOST), _MOST)
        numbers[1, f] = spreads[f] if spreads[f] > 0 and not is_constant[f] else 1.0
    return numbers


def _fills_gaps(options: Options) -> bool:
    return options.missing == "impute" or (
        options.missing == "auto" and options.distance != "gower"
    )


def _weight(
    column: Column, options: Options, is_constant: bool, is_empty: bool
) -> tuple[float, list[Step]]:
    """The feature's weight, and the step that applies it, if one is needed."""
    weight = options.weights.get(column.name, 1.0)
    if options.distance == "gower":  # it weighs in the distance, where a constant counts too
        return 0.0 if is_empty else weight, []
    weight = 0.0 if is_constant else weight
    return weight, [] if weight == 1 else [Weight(_matrix(weight))]


def _logging(survey: Survey, options: Options) -> list[Step]:
    column = survey.column
    if column.name not in options.log:
        return []
    is_relative = _cleans(options, "log_unit") and column.kind != "vector"
    return [Log(np.full((1, column.width), log_unit(survey.ascending) if is_relative else 1.0))]


@np.errstate(over="ignore", invalid="ignore")
def _far_bounds(surveys: Sequence[Survey], options: Options) -> list[Bounds]:
    """For each feature, the values beyond which a row is far: a whole range past the others.

    Where that would make far rows of more than a few, the margin is doubled until it does not.
    """
    bodies: dict[int, tuple[Survey, list[Step], tuple[float, float, float]]] = {}
    for i, survey in enumerate(surveys):
        if not _may_be_far(survey, options):
            continue
        if survey.column.kind == "vector":  # judged by its length
            lengths = replace(
                survey.column,
                kind="number",
                values=per_row(lengths_of, survey.column.values, size=2048),
            )
            survey = Survey(lengths, survey.rows)
            bodies[i] = survey, [], body_of(survey.ascending, from_zero=True)
        else:
            steps = _logging(survey, options)
            ascending = apply_steps(steps, survey.ascending[:, None]).ravel()
            bodies[i] = survey, steps, body_of(ascending, from_zero=False)

    for margin in (2**doublings for doublings in range(10)):
        bounds, is_far = [NO_BOUNDS] * len(surveys), np.zeros(len(surveys[0].rows), np.bool_)
        for i, (survey, steps, (low, high, span)) in bodies.items():
            low, high = low - margin * span, high + margin * span
            if steps:
                low, high = undo_steps(steps, _matrix(low, high))[:, 0]
            [least], [greatest] = survey.extremes.tolist()
            if least < low or greatest > high:
                bounds[i] = float(low), float(high)
                is_far |= (survey.sample.values < low) | (survey.sample.values > high)
        if np.count_nonzero(is_far) <= 2 * few_of(len(is_far)):
            return bounds
    return [NO_BOUNDS] * len(surveys)


def _may_be_far(survey: Survey, options: Options) -> bool:
    column = survey.column
    if not _cleans(options, "far_rows") or options.weights.get(column.name) == 0:
        return False
    if column.kind == "vector":  # only where its length is what the distance sees
        is_as_given = _scale(column, options) == "none" and column.name not in options.log
        return is_as_given and options.distance != "cosine"
    # Across the date line, what looks far is near.
    wraps = options.distance == "haversine" and np.ptp(survey.extremes) > 180
    return column.kind != "category" and not wraps


class _Within(Step):
    """Two rows: the least and the greatest value that is kept. It serves only for measuring."""

    def apply(self, values: Floats) -> Floats:
        return np.where((values < self.numbers[0]) | (values > self.numbers[1]), np.nan, values)


def _without_far(steps: list[Step], bounds: Bounds) -> list[Step]:
    return [*steps, _Within(apply_steps(steps, _matrix(*bounds).clip(-1e308, 1e308)))]


def _scale(column: Column, options: Options) -> str:
    if options.distance == "gower":
        return "minmax"
    return options.scale or ("none" if column.kind == "vector" else "standard")


def _center_and_spread(
    scale: str, moments: Moments, column: Column, steps: list[Step]
) -> tuple[Floats, Floats]:
    if scale == "standard":
        return moments.mean, moments.deviation
    if scale == "minmax":
        return moments.low, moments.high - moments.low
    first, median, third = quantiles(column, steps, [0.25, 0.5, 0.75])
    # A column that is mostly one value has no spread between its quartiles.
    return median, np.where(third > first, third - first, moments.deviation)


def _least_spread(survey: Survey, moments: Moments, steps: list[Step]) -> float:
    """Half of how far the unusual values lie from the usual one.

    That is under the deviation, unless most rows have one value. A rare flag's 1 then lies as far
    from its 0 as an even flag's would, and not ten deviations out.
    """
    values = apply_steps(steps, survey.ascending[:, None]).ravel()
    return _half_usual_offset(values[~np.isnan(values)], moments.high[0] - moments.low[0])


@kernel
def _half_usual_offset(ascending: Floats, span: float) -> float:
    """Half the root mean square of the offsets from the median, but for those of 0."""
    if len(ascending) < ENOUGH_VALUES:
        return 0.0
    count, squares = 0, 0.0
    for value in ascending:
        offset = (value - ascending[len(ascending) // 2]) / span
        count, squares = count + (offset != 0), squares + offset**2
    return span / 2 * (np.sqrt(squares / count) if count else 1.0)


def _fill(column: Column) -> Floats:
    if column.kind == "vector":
        fill = measure_moments(column.values, weights=column.weights).mean
    else:
        [fill] = quantiles(column, [], [0.5])
    if np.isnan(fill).any():
        raise _nothing_to_impute(column)
    return fill


def _nothing_to_impute(column: Column) -> UnfitRowsError:
    return UnfitRowsError(
        f'"{column.name}" has no values to impute from. Leave it out of the features.'
    )


def _in_proportion(latitude: Feature, longitude: Feature) -> dict[str, Feature]:
    """One scale for both, so that a kilometre north counts as much as a kilometre east."""
    north, east = latitude.step(Scale), longitude.step(Scale)
    if not (north and east and latitude.weight and longitude.weight):
        return {}
    shrinkage = max(np.cos(np.radians(north.numbers[0, 0])), 0.01)  # of a degree of longitude
    spread = np.hypot(north.numbers[1, 0], east.numbers[1, 0] * shrinkage) / np.sqrt(2)
    features = {}
    for feature, old, own in (latitude, north, spread), (longitude, east, spread / shrinkage):
        new = Scale(_matrix(old.numbers[0, 0], own))
        steps = [new if step is old else step for step in feature.steps]
        features[feature.name] = replace(feature, steps=steps)
    return features


def _with_row_steps(
    recipe: Recipe, columns: Sequence[Column], options: Options
) -> tuple[Recipe, tuple[Measure, ...]]:
    """The steps that see the whole row, each fitted on a sample that took the steps before it."""

    def draw(size: int) -> Ints:
        first = columns[0]
        return sample_copies(len(first.values), first.weights, size, generator(0))

    def points_of(rows: Ints) -> Floats:
        some = [column.sample(rows) for column in columns]
        points, far = prepared_rows(some, recipe), far_rows(some, recipe)
        return np.delete(points, far, axis=0) if len(far) else points

    def add(step: Step) -> Recipe:
        return replace(recipe, row_steps=[*recipe.row_steps, step])

    if options.distance == "haversine":
        return add(Globe()), ()
    # Even if no row has a gap now, one may when the model scores.
    if options.missing == "auto" and _fills_gaps(options) and recipe.allows_gaps:
        # Each row once, or a prototype could be one heavy row's own values.
        drawn = draw(_PROTOTYPE_ROWS)
        drawn = np.unique(drawn) if len(columns[0].weights) else drawn
        recipe = add(FillAlike(fit_prototypes(points_of(drawn))))
    is_cosine = options.distance == "cosine"
    if is_cosine:
        recipe = add(UnitLength())
    if options.reduce is None:
        return recipe, ()

    rows = points_of(draw(min(_COMPONENT_ROWS, _COMPONENT_VALUES // sum(recipe.widths()))))
    projection, share = fit_components(rows, options.reduce, centred=not is_cosine)
    if len(projection.numbers) - 1 < rows.shape[1]:  # else nothing would be dropped
        recipe = add(projection)
        if is_cosine:
            recipe = add(UnitLength())
    sample_size = len(rows) if len(rows) < len(columns[0].values) else None
    return recipe, (Measure("variance_kept", share, sample_size),)
