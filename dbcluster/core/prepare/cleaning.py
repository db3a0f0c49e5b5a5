"""Repairs what was entered loosely: codes for "no value", and one category in several spellings."""

import string
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats
from dbcluster.core.data.column_names import globe_axis
from dbcluster.core.data.columns import Column
from dbcluster.core.data.counting import category_counts
from dbcluster.core.prepare.cautions import MAX_CATEGORIES
from dbcluster.core.prepare.recipe import Feature
from dbcluster.core.prepare.steps import Blank
from dbcluster.core.prepare.survey import ENOUGH_VALUES, Survey
from dbcluster.runtime.rowwise import map_rows, zeros_beside

_NINES = [10.0**digits - 1 for digits in range(2, 16)]
_NUMBER_CODES = np.sort(
    [
        *(sign * nines for sign in (1, -1) for nines in _NINES),
        *(
            sign * (nines + part)
            for sign in (1, -1)
            for nines in _NINES[:4]
            for part in (0.9, 0.99)
        ),
        *(nines - less for nines in _NINES[1:6] for less in (1, 2)),  # "don't know" and "refused"
        *(-1, -7, -8, -9, -77, -88, -98, 7777, 8888),
        *(
            2**15 - 1,
            -(2**15),
            2**16 - 1,
            2**31 - 1,
            -(2**31),
            2**32 - 1,
        ),  # the ends of integer types
    ]
)
# The first, zeroth and last days of common systems.
_DATE_CODES = np.array(
    [
        "0001-01-01", "1000-01-01", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31",
        "1900-01-01", "1901-01-01", "1904-01-01", "1969-12-31", "1970-01-01", "2099-01-01",
        "2099-12-31", "2100-01-01", "2999-01-01", "2999-12-31", "3000-01-01", "4712-12-31",
        "9999-01-01", "9999-09-09", "9999-12-30", "9999-12-31",
    ],
    "datetime64[D]",
).astype(np.float64)  # fmt: skip
_UNITS_PER_DAY = {"date": 1, "timestamp": 86_400, "timestamptz": 86_400}
_MOST_CODES = 10

_SMALL_LETTERS = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def clean(survey: Survey, treatments: Collection[str]) -> Survey:
    """The survey of the repaired column, by those of the option `clean` that apply to it."""
    column = survey.column
    if column.kind == "category":
        if "spellings" in treatments and len(column.categories) <= 2 * MAX_CATEGORIES:
            column = _with_spellings(column, _usual_spellings(column))
    elif column.kind != "vector" and "codes" in treatments:
        column = _without_codes(column, _find_codes(survey))
    return survey if column is survey.column else Survey(column, survey.rows)


def clean_as_before(column: Column, feature: Feature) -> Column:
    """New rows, repaired as the feature's own were."""
    if feature.spellings is not None:
        return _with_spellings(column, feature.spellings)
    blank = feature.step(Blank)
    return _without_codes(column, blank.numbers[:, 0].tolist()) if blank else column


def _find_codes(survey: Survey) -> list[float]:
    """The values that are common codes for "no value", and lie far from all the others."""
    column = survey.column
    # A code too rare for the sample still shows as the least or the greatest value.
    seen = survey.ascending if survey.is_whole else np.append(survey.distinct, survey.extremes)
    is_suspect = _could_be_code(column, seen)
    if not is_suspect.any() or len(survey.ascending) < ENOUGH_VALUES:
        return []
    suspects = np.unique(seen[is_suspect])
    others = survey.ascending[~np.isin(survey.ascending, suspects)]
    if len(others) < ENOUGH_VALUES / 3 or _are_prices(column, others):
        return []
    trimmed = len(others) // 50
    low, high = others[trimmed], others[-1 - trimmed]
    if low == high:
        return []

    def is_far(code: float) -> bool:
        # Among positive values a negative one needs less of a gap, but -1 is next to 0.
        gap = max((high - low) / 4, 1) if code < 0 <= others[0] else high - low
        return not low <= code <= high and np.abs(others - code).min() > gap

    codes = [code for code in suspects.tolist() if is_far(code)]
    return codes if len(codes) <= _MOST_CODES else []  # more are real times of such a day


def _could_be_code(column: Column, values: Floats) -> Bools:
    if column.kind in _UNITS_PER_DAY:
        return np.isin(np.floor(values / _UNITS_PER_DAY[column.kind]), _DATE_CODES)
    if column.kind not in ("number", "money"):
        return np.zeros(len(values), np.bool_)
    codes = _NUMBER_CODES.astype(np.float32) if column.is_single else _NUMBER_CODES
    is_listed = codes.take(codes.searchsorted(values), mode="clip") == values
    return is_listed | (values == 0) if globe_axis(column.name) else is_listed


def _are_prices(column: Column, values: Floats) -> bool:
    """Beside 9 and 29, or 4.99 and 19.99, 99 is one more price."""
    if column.kind in _UNITS_PER_DAY:
        return False
    cents = np.round(values[(values > 0) & (values < 1e9)] * 100)
    ends_in_nine = (cents % 1000 == 900) | (cents % 100 == 99)
    return bool(2 * ends_in_nine.sum() > len(cents))


def _without_codes(column: Column, codes: list[float]) -> Column:
    """The column with NaN for these values."""
    if not codes:
        return column

    def fill(chunk: Floats, out: Floats) -> Floats:
        is_code = np.isin(chunk, codes)
        out[:] = np.where(is_code, np.nan, chunk)
        return np.unique(chunk[is_code])

    values = zeros_beside(column.values)
    met = np.unique(np.concatenate([[], *map_rows(fill, column.values, writes=[values])]))
    return replace(column, values=values, codes=tuple(met.tolist())) if len(met) else column


def _spelling_key(text: str) -> str:
    """What a spelling is looked up by. SQL can make the same in any locale."""
    return text.strip(" \t\r\n").translate(_SMALL_LETTERS)


def _usual_spellings(column: Column) -> dict[str, str]:
    """By `_spelling_key`, the commonest of those that differ only in case or outer spaces."""
    alike = defaultdict(list)
    for code, name in enumerate(column.categories):
        alike[name.strip().casefold()].append(code)
    names = column.categories
    counts = category_counts(column) if len(alike) < len(names) else np.zeros(len(names))
    usual: dict[str, str] = {}
    for folded, codes in alike.items():
        commonest = names[
            max(codes, key=lambda code: (names[code] == names[code].strip(), counts[code]))
        ]
        usual |= {_spelling_key(names[code]): commonest if folded else "" for code in codes}
    return usual


def known_spellings(column: Column) -> dict[str, str]:
    """What `_with_spellings` needs to treat new rows as this repaired column was treated."""
    spelled = {name: (name,) for name in (*column.categories, "")} | dict(column.spellings)
    return {
        _spelling_key(each): name for name, all_ways in spelled.items() for each in all_ways
    } | {"": ""}


def _with_spellings(column: Column, usual: Mapping[str, str]) -> Column:
    """The column with each category in its usual spelling. An empty one is missing."""
    renamed = [usual.get(_spelling_key(name), name) for name in column.categories]
    if renamed == list(column.categories) and all(renamed):
        return column
    spellings = defaultdict(list)
    for given, name in zip(column.categories, renamed, strict=True):
        spellings[name].append(given)
    positions = {name: code for code, name in enumerate(sorted(filter(None, spellings)))}
    codes = np.array([*(positions.get(name, np.nan) for name in renamed), np.nan])

    def fill(chunk: Floats, out: Floats) -> None:
        out[:] = codes[np.nan_to_num(chunk, nan=-1).astype(np.int64)]

    values = zeros_beside(column.values)
    map_rows(fill, column.values, writes=[values])
    changed = {
        name: tuple(given) for name, given in spellings.items() if given != [name] or not name
    }
    return replace(column, values=values, categories=tuple(positions), spellings=changed)
