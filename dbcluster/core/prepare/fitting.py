"""Fits a recipe: works out the steps that each feature takes, and their numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import Column
from dbcluster.core.data.findings import Caution
from dbcluster.core.prepare.cautions import (
    cautions_for,
    check_categories,
    is_heavily_skewed,
    looks_like_an_id,
)
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.moments import Moments, measure_moments
from dbcluster.core.prepare.recipe import Feature, Recipe, missing_policy
from dbcluster.core.prepare.steps import (
    Fill,
    Globe,
    Log,
    OneHot,
    Scale,
    Step,
    UnitLength,
    Weight,
    apply_steps,
    as_rows,
)
from dbcluster.errors import InputError
from dbcluster.options import Options
from dbcluster.runtime.rowwise import per_row, sum_rows
from dbcluster.runtime.threads import map_items

MAX_DIMENSIONS = 20_000

_ROW_STEPS: dict[str, list[Step]] = {"cosine": [UnitLength()], "haversine": [Globe()]}


class _Fitted(NamedTuple):
    feature: Feature
    suspicions: dict[str, bool]  # by the code of their warning


def fit_recipe(columns: Sequence[Column], options: Options) -> tuple[Recipe, tuple[Caution, ...]]:
    def fit(column: Column) -> _Fitted:
        return (_fit_category if column.kind == "category" else _fit_numbers)(column, options)

    fitted = map_items(fit, columns) if _is_large(columns) else [fit(each) for each in columns]
    features, row_steps = [each.feature for each in fitted], _ROW_STEPS.get(options.distance, [])
    recipe = Recipe(features, options.distance, missing_policy(options), row_steps)
    if (n_dimensions := sum(recipe.widths())) > MAX_DIMENSIONS:
        raise InputError(
            f"the features make {n_dimensions:,} dimensions, over the limit of "
            f"{MAX_DIMENSIONS:,}. Use shorter vectors or fewer categories."
        )
    return recipe, cautions_for({each.feature.name: each.suspicions for each in fitted})


def _is_large(columns: Sequence[Column]) -> bool:
    """Threads only slow down short numpy calls."""
    return bool(columns) and len(columns[0].values) > 20_000


def _fit_category(column: Column, options: Options) -> _Fitted:
    n_categories = len(column.categories)
    counts = sum_rows(
        lambda codes: np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=n_categories),
        column.values,
    )
    categories = [name for name, count in zip(column.categories, counts, strict=True) if count]
    holds_numbers = check_categories(column.name, categories, int(counts.sum()))
    imputing = options.missing == "impute"
    if imputing and not categories:
        raise _nothing_to_impute(column)

    constant = len(categories) < 2
    weight = 0.0 if constant else options.weights.get(column.name, 1.0)
    steps: list[Step] = [Fill(_matrix(counts[counts > 0].argmax()))] if imputing else []
    if options.distance != "gower":
        steps.append(OneHot(_matrix(len(categories))))
    suspicions = {
        "constant_feature": constant,
        "imputed_values": imputing and counts.sum() < len(column.values),
        "numeric_text": holds_numbers,
    }
    steps += _weighting(weight, options)
    return _Fitted(Feature(column.name, "category", 1, categories, weight, steps), suspicions)


@np.errstate(over="ignore", invalid="ignore")  # values that large are refused when applied
def _fit_numbers(column: Column, options: Options) -> _Fitted:
    log, imputing = column.name in options.log, options.missing == "impute"
    steps: list[Step] = [Fill(_matrix(_fill(column)))] if imputing else []
    if log:
        steps.append(Log(_matrix(np.ones(column.width))))
    weight = options.weights.get(column.name, 1.0)
    suspicions = {"imputed_values": imputing and bool(missing_rows(column.values).any())}

    scale = _scale(column, options)
    if options.distance != "haversine" and (column.kind != "vector" or scale != "none"):
        moments = measure_moments(column.values, steps)
        if scale != "none" and not np.isnan(moments.low).all():
            steps.append(_fit_scale(scale, moments, column, steps))
        # Unscaled, a constant still sets a row's direction.
        if moments.is_constant and (options.distance, scale) != ("cosine", "none"):
            weight, suspicions["constant_feature"] = 0.0, True
        elif column.kind != "vector" and weight > 0:
            suspicions["heavy_skew"] = not log and is_heavily_skewed(column, moments)
            suspicions["looks_like_id"] = not log and looks_like_an_id(column, moments)
    steps += _weighting(weight, options)
    return _Fitted(Feature(column.name, column.kind, column.width, [], weight, steps), suspicions)


def _matrix(*rows: ArrayLike) -> Floats:
    return np.vstack(rows, dtype=np.float64)


def _weighting(weight: float, options: Options) -> list[Step]:
    """Gower weighs a feature in the distance, not in the point."""
    return [] if weight == 1 or options.distance == "gower" else [Weight(_matrix(weight))]


def _scale(column: Column, options: Options) -> str:
    if options.distance == "gower":
        return "minmax"
    return options.scale or ("none" if column.kind == "vector" else "standard")


def _fit_scale(scale: str, moments: Moments, column: Column, steps: list[Step]) -> Scale:
    if scale == "standard":
        center, spread = moments.mean, moments.deviation
    elif scale == "minmax":
        center, spread = moments.low, moments.high - moments.low
    else:
        first, center, third = _quantiles(column, steps, [0.25, 0.5, 0.75])
        # A column that is mostly one value has no spread between its quartiles.
        spread = np.where(third > first, third - first, moments.deviation)
    return Scale(_matrix(np.nan_to_num(center), np.where(spread > 0, spread, 1.0)))


def _fill(column: Column) -> Floats:
    if column.kind == "vector":
        fill = measure_moments(column.values).mean
    else:
        [fill] = _quantiles(column, [], [0.5])
    if np.isnan(fill).any():
        raise _nothing_to_impute(column)
    return fill


def _quantiles(column: Column, steps: list[Step], shares: list[float]) -> Floats:
    """Of the values after `steps`: a row for each share, and a column for each element."""

    def of_element(element: int) -> Floats:
        own_steps = [replace(step, numbers=step.numbers[:, [element]]) for step in steps]

        def read(chunk: Floats) -> Floats:
            known = apply_steps(own_steps, as_rows(chunk.reshape(len(chunk), -1)[:, element]))[:, 0]
            return np.where(np.isnan(known), np.inf, known)

        # Sorted in place, as a copy might not fit in memory.
        ascending = per_row(read, column.values)
        ascending.sort()
        known = ascending[: np.searchsorted(ascending, np.inf)]
        if not len(known):
            return np.full(len(shares), np.nan)
        fractions, places = np.modf(np.multiply(shares, len(known) - 1))
        below, above = (known[(places + step).astype(np.int64)] for step in (0, fractions > 0))
        return below + (above - below) * fractions

    return np.stack([of_element(element) for element in range(column.width)], axis=1)


def _nothing_to_impute(column: Column) -> InputError:
    return InputError(
        f'"{column.name}" has no values to impute from. Leave it out of the features.'
    )
