"""Works out each feature's fill, centre, spread and weight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import Column
from dbcluster.core.data.findings import Caution
from dbcluster.core.prepare.exclusions import missing_rows
from dbcluster.core.prepare.moments import Moments, measure_moments
from dbcluster.core.prepare.recipe import Feature, Recipe, filled_and_logged, missing_policy
from dbcluster.core.prepare.suspicions import (
    cautions_for,
    check_categories,
    is_heavily_skewed,
    looks_like_an_id,
)
from dbcluster.errors import InputError
from dbcluster.options import Options, Scale
from dbcluster.runtime.rowwise import per_row, sum_rows
from dbcluster.runtime.threads import map_items

MAX_DIMENSIONS = 20_000


class _Fitted(NamedTuple):
    feature: Feature
    suspicions: dict[str, bool]  # by the code of their warning


def fit_recipe(columns: Sequence[Column], options: Options) -> tuple[Recipe, tuple[Caution, ...]]:
    def fit(column: Column) -> _Fitted:
        return (_fit_category if column.kind == "category" else _fit_numbers)(column, options)

    fitted = map_items(fit, columns) if _is_large(columns) else [fit(each) for each in columns]
    recipe = Recipe([each.feature for each in fitted], options.distance, missing_policy(options))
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
    fill = counts[counts > 0].argmax() if imputing else np.nan
    weight = 0.0 if constant else options.weights.get(column.name, 1.0)
    arrays = np.array([fill], np.float64), np.zeros(1), np.ones(1)
    suspicions = {
        "constant_feature": constant,
        "imputed_values": imputing and counts.sum() < len(column.values),
        "numeric_text": holds_numbers,
    }
    return _Fitted(Feature(column.name, "category", categories, False, weight, *arrays), suspicions)


@np.errstate(over="ignore", invalid="ignore")  # values that large are refused when applied
def _fit_numbers(column: Column, options: Options) -> _Fitted:
    width = column.width
    log, imputing = column.name in options.log, options.missing == "impute"
    fill = _fill(column) if imputing else np.full(width, np.nan)
    weight = options.weights.get(column.name, 1.0)
    center, spread = np.zeros(width), np.ones(width)
    suspicions = {"imputed_values": imputing and bool(missing_rows(column.values).any())}

    scale = _scale(column, options)
    if options.distance != "haversine" and (column.kind != "vector" or scale != "none"):
        moments = measure_moments(column.values, fill, log)
        center, spread = _center_and_spread(scale, moments, column.values, fill, log)
        # Unscaled, a constant still sets a row's direction.
        if moments.is_constant and (options.distance, scale) != ("cosine", "none"):
            weight, suspicions["constant_feature"] = 0.0, True
        elif column.kind != "vector" and weight > 0:
            suspicions["heavy_skew"] = not log and is_heavily_skewed(column, moments)
            suspicions["looks_like_id"] = not log and looks_like_an_id(column, moments)
    feature = Feature(column.name, column.kind, [], log, weight, fill, center, spread)
    return _Fitted(feature, suspicions)


def _scale(column: Column, options: Options) -> Scale:
    if options.distance == "gower":
        return "minmax"
    return options.scale or ("none" if column.kind == "vector" else "standard")


def _center_and_spread(
    scale: Scale, moments: Moments, values: Floats, fill: Floats, log: bool
) -> tuple[Floats, Floats]:
    if scale == "none" or np.isnan(moments.low).all():
        return np.zeros(len(fill)), np.ones(len(fill))
    if scale == "standard":
        center, spread = moments.mean, moments.deviation
    elif scale == "minmax":
        center, spread = moments.low, moments.high - moments.low
    else:
        first, center, third = _quantiles(values, fill, log, [0.25, 0.5, 0.75])
        # A column that is mostly one value has no spread between its quartiles.
        spread = np.where(third > first, third - first, moments.deviation)
    return np.nan_to_num(center), np.where(spread > 0, spread, 1.0)


def _fill(column: Column) -> Floats:
    unfilled = np.full(column.width, np.nan)
    if column.kind == "vector":
        fill = measure_moments(column.values).mean
    else:
        [fill] = _quantiles(column.values, unfilled, False, [0.5])
    if np.isnan(fill).any():
        raise _nothing_to_impute(column)
    return fill


def _quantiles(values: Floats, fill: Floats, log: bool, shares: list[float]) -> Floats:
    """A row for each share, and a column for each element."""

    def of_element(element: int) -> Floats:
        def read(chunk: Floats) -> Floats:
            known = filled_and_logged(chunk.reshape(len(chunk), -1)[:, element], fill[element], log)
            return np.where(np.isnan(known), np.inf, known)

        # Sorted in place, as a copy might not fit in memory.
        ascending = per_row(read, values)
        ascending.sort()
        known = ascending[: np.searchsorted(ascending, np.inf)]
        if not len(known):
            return np.full(len(shares), np.nan)
        fractions, places = np.modf(np.multiply(shares, len(known) - 1))
        below, above = (known[(places + step).astype(np.int64)] for step in (0, fractions > 0))
        return below + (above - below) * fractions

    return np.stack([of_element(element) for element in range(len(fill))], axis=1)


def _nothing_to_impute(column: Column) -> InputError:
    return InputError(
        f'"{column.name}" has no values to impute from. Leave it out of the features.'
    )
