"""Chooses the features where a job names none, as an analyst would.

Each column is judged by its name and its values. The measurements are clustered on; flags, codes,
categories and dates are described; ids and columns with nothing to tell are ignored.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from dbcluster.core.data.column_names import (
    globe_axis,
    names_a_calendar_part,
    names_a_code,
    names_a_population,
    names_a_serial,
    names_an_id,
    names_only_a_code,
    names_only_an_id,
)
from dbcluster.core.prepare.cautions import holds_dates, holds_numbers
from dbcluster.core.prepare.id_signs import id_behaviour, numbers_groups
from dbcluster.core.prepare.survey import ENOUGH_VALUES, Survey, map_columns

_MOST_CATEGORIES = 60
_MOST_LEVELS = 4  # of a code that only its values give away
_LEAST_RATINGS = 5  # so many columns on one short scale are a questionnaire
_LEAST_EMBEDDING = 4  # elements
_MOST_EXCLUDED = 0.05  # of the rows, for the sake of columns with gaps
_NEARLY_HALF = 0.48  # a fit fails if it loses over half of its rows


class Choice(NamedTuple):
    role: Literal["feature", "described", "ignored"]
    reason: str


class Nature(IntEnum):
    """The features are the columns of the first nature that the table has."""

    EMBEDDING = 1
    MEASUREMENT = 2
    SHORT_ARRAY = 3
    CATEGORY = 4
    TIME = 5
    COUNTER = 6  # only its values look like an id
    CONSTANT = 7
    FREE_TEXT = 8  # described beside an embedding, by the words of its topics
    UNUSABLE = 9


class _Judged(NamedTuple):
    nature: Nature
    reason: str


def choose_columns(
    surveys: Sequence[Survey], named: Collection[str], fills_gaps: bool
) -> dict[str, Choice]:
    """By name. Those `named` in an option are features whatever they look like.

    With `fills_gaps`, a row needs most of the features, so columns with many gaps may have to go.
    """
    names = [each.column.name for each in surveys]
    found = map_columns(_judge, surveys, len(surveys[0].column.values))
    judged = dict(zip(names, found, strict=True)) | _ratings(surveys, found)
    judged |= _group_ids(surveys, found)
    judged |= _spare_vectors(
        [s for s in surveys if judged[s.column.name].nature == Nature.EMBEDDING]
    )
    natures = [Nature.MEASUREMENT if name in named else judged[name].nature for name in names]
    best = min(*natures, Nature.CONSTANT)

    choices = {name: _choice(*each, best) for name, each in judged.items()}
    choices |= _sizes_of_places([s for s in surveys if choices[s.column.name].role == "feature"])
    choices |= dict.fromkeys(named, Choice("feature", "an option names it"))
    if fills_gaps:
        features = [each for each in surveys if choices[each.column.name].role == "feature"]
        choices |= _too_gappy(features, named)
    return choices


def _choice(nature: Nature, reason: str, best: Nature) -> Choice:
    if nature == best:
        return Choice(
            "feature",
            reason if best <= Nature.MEASUREMENT else f"{reason}, but there is nothing better",
        )
    if nature == Nature.MEASUREMENT:
        return Choice("described", "the embedding is clustered on instead")
    if nature == Nature.FREE_TEXT and best in (Nature.EMBEDDING, Nature.SHORT_ARRAY):
        return Choice("described", "it is text beside the embedding")
    return Choice("described" if nature in (Nature.CATEGORY, Nature.TIME) else "ignored", reason)


def _judge(survey: Survey) -> _Judged:
    column = survey.column
    if survey.is_empty:
        return _Judged(Nature.UNUSABLE, "it is empty")
    if (share := survey.is_missing.mean()) > 0.5:
        return _Judged(Nature.UNUSABLE, f"it has no value in {_percent(share)} of the rows")
    if survey.is_constant:
        return _Judged(Nature.CONSTANT, "it has one value throughout")
    match column.kind:
        case "vector" if column.width >= _LEAST_EMBEDDING or column.values.dtype == np.float32:
            return _Judged(Nature.EMBEDDING, "it is an embedding")
        case "vector":
            return _Judged(Nature.SHORT_ARRAY, "it is an array, and too short to be an embedding")
        case "category":
            return _judge_text(survey)
        case "boolean":
            return _Judged(Nature.CATEGORY, "it is a flag")
        case "date" | "timestamp" | "timestamptz":
            return _Judged(Nature.TIME, "it holds dates")
        case "number" if found := _judge_name(survey) or _judge_numbers(survey):
            return found
    return _Judged(Nature.MEASUREMENT, "it is a measurement")


def _judge_text(survey: Survey) -> _Judged:
    name, categories = survey.column.name, survey.column.categories
    is_few = len(categories) <= min(_MOST_CATEGORIES, max(5, len(survey.ascending) / 2))
    if names_an_id(name) and not _is_flag(survey):
        return _Judged(Nature.UNUSABLE, "it is named like an id")
    if holds_dates(categories):
        return _Judged(Nature.UNUSABLE, "it holds dates as text. Cast it in a view to use it")
    if holds_numbers(categories, len(survey.ascending)):
        return _Judged(Nature.UNUSABLE, "it holds numbers as text. Cast it in a view to use it")
    if not is_few:
        return _Judged(
            Nature.FREE_TEXT, "it has too many values to be categories, like names or free text"
        )
    return _Judged(Nature.CATEGORY, f"it is text with {len(categories)} values")


def _judge_name(survey: Survey) -> _Judged | None:
    name, n_distinct = survey.column.name, len(survey.distinct)
    if names_an_id(name) and _is_flag(survey):
        return None
    if not survey.has_whole_numbers:
        return _judge_name_of_fractions(survey)
    if names_an_id(name) or (names_a_serial(name) and n_distinct >= 20 and _is_no_count(survey)):
        return _Judged(Nature.UNUSABLE, "it is named like an id")
    if names_a_calendar_part(name):
        return _Judged(Nature.TIME, "it is named like a part of a date")
    if names_a_code(name) and n_distinct <= _MOST_CATEGORIES:
        return _Judged(Nature.CATEGORY, "it is named like a code")
    if names_only_a_code(name):
        return _Judged(
            Nature.UNUSABLE, "it is named like a code, and has too many values to describe"
        )
    return None


def _judge_name_of_fractions(survey: Survey) -> _Judged | None:
    """Few names count here: "lipid", "state" or "hour" may well be measured."""
    name, n_distinct = survey.column.name, len(survey.distinct)
    if names_only_an_id(name) and n_distinct > 0.9 * len(survey.ascending):
        return _Judged(Nature.UNUSABLE, "it is named like an id")
    if names_a_calendar_part(name) and survey.distinct[0] >= 1000:  # as 2024.25
        return _Judged(Nature.TIME, "it is named like a part of a date")
    if names_only_a_code(name) and n_distinct <= min(_MOST_CATEGORIES, len(survey.rows) / 10):
        return _Judged(Nature.CATEGORY, "it is named like a code")
    return None


def _judge_numbers(survey: Survey) -> _Judged | None:
    distinct = survey.distinct
    if len(survey.ascending) < ENOUGH_VALUES:
        return None
    if (share := _commonest_share(survey)) >= 0.9 and len(distinct) != 2:
        return _Judged(Nature.CATEGORY, f"it has one value in {_percent(share)} of the rows")
    if len(distinct) == 2:
        return _Judged(Nature.CATEGORY, "it is a flag: it has two values")
    if _is_short_scale(survey):
        return _Judged(
            Nature.CATEGORY, f"it looks like a code, from {distinct[0]:g} to {distinct[-1]:g}"
        )
    if reason := id_behaviour(survey):
        return _Judged(Nature.COUNTER, f"{reason}, like an id")
    return None


def _commonest_share(survey: Survey) -> float:
    starts = np.searchsorted(survey.ascending, survey.distinct)
    return float(np.diff(starts, append=len(survey.ascending)).max() / len(survey.ascending))


def _is_flag(survey: Survey) -> bool:
    """A column "student" of yes and no tells who is one, and not which."""
    return len(survey.distinct) == 2 and len(survey.ascending) >= ENOUGH_VALUES


def _is_no_count(survey: Survey) -> bool:
    """A count starts low, and many rows share its commonest value."""
    return bool(survey.distinct[0] >= 1000) or _commonest_share(survey) < 0.05


def _is_short_scale(survey: Survey) -> bool:
    distinct = survey.distinct
    return (
        3 <= len(distinct) <= _MOST_LEVELS
        and survey.has_whole_numbers
        and distinct[0] >= -1
        and distinct[-1] <= _MOST_LEVELS
    )


def looks_like_an_id(survey: Survey) -> bool:
    is_named_so = survey.has_whole_numbers and names_an_id(survey.column.name)
    return is_named_so or id_behaviour(survey) is not None


def holds_codes(survey: Survey) -> bool:
    """Whether its numbers only stand for categories. A flag of 0 and 1 is better told as a rate."""
    if not survey.has_whole_numbers or not 0 < len(survey.distinct) <= _MOST_CATEGORIES:
        return False
    least, greatest = survey.extremes[:, 0]
    if least < 0 or not 1 < greatest < 2**53:  # a larger code is read rounded
        return False
    name = survey.column.name
    if names_a_calendar_part(name):
        return bool(greatest <= _MOST_CATEGORIES)  # a month or a weekday, but no year
    has_few_levels = len(survey.distinct) == 2 or _is_short_scale(survey)
    return names_a_code(name) or (has_few_levels and len(survey.ascending) >= ENOUGH_VALUES)


def _group_ids(surveys: Sequence[Survey], judged: Sequence[_Judged]) -> dict[str, _Judged]:
    return {
        survey.column.name: _Judged(Nature.COUNTER, "it numbers groups of rows, like an id")
        for survey, (nature, _) in zip(surveys, judged, strict=True)
        if nature == Nature.MEASUREMENT and numbers_groups(survey, surveys)
    }


def _ratings(surveys: Sequence[Survey], judged: Sequence[_Judged]) -> dict[str, _Judged]:
    """Many columns on one short scale are the answers to a questionnaire, and no codes."""
    scales = {
        survey.column.name: tuple(survey.distinct[[0, -1]])
        for survey, (nature, _) in zip(surveys, judged, strict=True)
        if nature == Nature.CATEGORY
        and survey.column.kind == "number"
        and _is_short_scale(survey)
        and not _judge_name(survey)
    }
    counts = Counter(scales.values())
    rating = _Judged(Nature.MEASUREMENT, "it is one of several ratings on the same scale")
    return {name: rating for name, scale in scales.items() if counts[scale] >= _LEAST_RATINGS}


def _spare_vectors(embeddings: Sequence[Survey]) -> dict[str, _Judged]:
    """Two embeddings have no common scale, so only the longest is taken."""
    spare = _Judged(Nature.UNUSABLE, "another embedding is clustered on instead")
    by_length = sorted(embeddings, key=lambda each: -each.column.width)
    return {each.column.name: spare for each in by_length[1:]}


def _sizes_of_places(features: Sequence[Survey]) -> dict[str, Choice]:
    """A table with only coordinates and populations lists places, which go by where they are."""
    sizes = [each.column.name for each in features if names_a_population(each.column.name)]
    if len(features) != len(sizes) + 2 or not find_coordinates(features):
        return {}
    return dict.fromkeys(sizes, Choice("described", "the places are clustered by where they are"))


def _too_gappy(features: Sequence[Survey], named: Collection[str]) -> dict[str, Choice]:
    """The fewest columns to give up so that nearly every row has most of the rest."""
    ranked = sorted(
        features, key=lambda each: (each.column.name not in named, each.is_missing.sum())
    )
    if len(ranked) < 2 or not any(each.is_missing.any() for each in ranked):
        return {}
    n_missing = np.cumsum([each.is_missing for each in ranked], axis=0, dtype=np.int32)
    counts = np.arange(1, len(ranked) + 1)
    excluded = (2 * n_missing >= counts[:, None]).mean(axis=1)  # by the number of columns kept
    # One column alone is a last resort.
    excluded[: max(len(named), 1 if excluded[1:].min() > 0.25 else 2) - 1] = 1
    # Where many rows must go in any case, a few more are a fair price for more columns.
    least = excluded.min()
    allowed = max(_MOST_EXCLUDED, least + 0.01, min(1.25 * least, _NEARLY_HALF))
    n_kept = counts[excluded <= allowed].max()
    return {
        each.column.name: Choice(
            "ignored" if each.column.kind == "vector" else "described",
            f"it has no value in {_percent(each.is_missing.mean())} of the rows, "
            "and too many of those would be left out",
        )
        for each in ranked[n_kept:]
    }


def find_coordinates(surveys: Sequence[Survey]) -> list[tuple[Survey, Survey]]:
    """Each latitude with its longitude, by their names and ranges."""

    def on_axis(axis: int, limit: float) -> list[Survey]:
        return [
            each
            for each in surveys
            if each.column.kind == "number"
            and globe_axis(each.column.name) == axis
            and np.abs(each.extremes).max() <= limit
        ]

    latitudes, longitudes = on_axis(1, 90), on_axis(2, 360)
    return (
        list(zip(latitudes, longitudes, strict=True)) if len(latitudes) == len(longitudes) else []
    )


def _percent(share: float) -> str:
    return f"{min(share, 0.99):.0%}"
