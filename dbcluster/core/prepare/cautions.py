"""Warnings about columns, and the refusal of text that is no set of categories."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from dbcluster.core.data.columns import Column
from dbcluster.core.data.findings import Caution
from dbcluster.core.prepare.moments import Moments
from dbcluster.errors import UnfitRowsError

MAX_CATEGORIES = 1000

_NUMBER = re.compile(r"\s*[-+]?[$€£]?\s*(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?\s*[%$€£]?\s*")
_DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T][\d:.+Z-]+)?\s*"
)
_FEW_CODES = 10
_MOST_NAMED = 20
_MESSAGES = {
    "constant_feature": "{} {has} one value throughout, which tells no rows apart.",
    "imputed_values": "Missing values of {} were filled {how}. "
    'Set "missing" to "skip" to leave such rows out.',
    "heavy_skew": "{} {has} a long tail, so a few extreme rows may decide the clusters. "
    'The option "log" shortens it.',
    "looks_like_id": "{} {has} the look of an identifier, which says nothing about likeness. "
    "Name the features to leave that out.",
    "numeric_text": "{} {has} numbers stored as text, which were taken as categories. "
    "If their size matters, cast them in a view.",
}
_FILLS = {
    "auto": "from the rows that are most alike in the other features",
    "impute": "with the median, or for a category the commonest value and for a vector the mean",
}


def cautions_for(signs: Mapping[str, Mapping[str, bool]], missing: str) -> tuple[Caution, ...]:
    """One warning for each kind of sign, naming the columns that show it."""
    cautions = []
    for code, message in _MESSAGES.items():
        if names := [f'"{name}"' for name, found in signs.items() if found.get(code)]:
            has = "each have" if names[1:] else "has"
            text = message.format(listed(names), has=has, how=_FILLS.get(missing))
            cautions.append(Caution(code, text))
    return tuple(cautions)


def repair_cautions(columns: Sequence[Column]) -> tuple[Caution, ...]:
    """Names each code and spelling that was repaired."""
    codes = [f'{code_text(each, code)} in "{each.name}"' for each in columns for code in each.codes]
    codes += [f'empty text in "{each.name}"' for each in columns if "" in each.spellings]
    spellings = [
        f'{listed([quoted(way) for way in ways])} in "{each.name}" as {quoted(usual)}'
        for each in columns
        for usual, ways in each.spellings.items()
        if usual
    ]
    cautions = []
    if codes:
        message = (
            f'Taken as a code for "no value", and so as missing: {listed(codes)}. If that is a '
            'real value, give the option "clean" without "codes".'
        )
        cautions.append(Caution("no_value_code", message))
    if spellings:
        message = (
            f"Spellings that differ only in case or outer spaces were taken as one: "
            f'{listed(spellings)}. To keep them apart, give the option "clean" without '
            '"spellings".'
        )
        cautions.append(Caution("merged_spellings", message))
    return tuple(cautions)


def unseen_cautions(unseen: Mapping[str, Mapping[str, int]]) -> tuple[Caution, ...]:
    """`unseen` has, by column, the rows of each category that a model was not fitted on."""
    found = sorted(
        (-n_rows, f'{quoted(category)} in "{name}" ({n_rows:,} of the rows)')
        for name, counts in unseen.items()
        for category, n_rows in counts.items()
    )
    message = (
        f"The model was not fitted on {listed([text for _, text in found])}. Such a value matches "
        "no segment, so its rows may count as outliers. If a category was renamed, score a view "
        "with its old name; if it is new, refit."
    )
    return (Caution("unseen_category", message),) if found else ()


def listed(items: Sequence[str]) -> str:
    shown = list(items[:_MOST_NAMED])
    if items[_MOST_NAMED:]:
        shown.append(f"{len(items) - _MOST_NAMED} more")
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if shown[1:] else "".join(shown)


def quoted(category: str) -> str:
    return f"'{category[:60]}'"


def code_text(column: Column, code: float) -> str:
    if column.kind in ("number", "money", "category"):
        return f"{code:.{7 if column.is_single else 15}g}"
    return str(np.datetime64(int(code if column.kind == "date" else code // 86_400), "D"))


def check_categories(name: str, categories: Sequence[str], n_values: int) -> bool:
    """Refuse text that is no set of categories. True if it is a few numbers, such as codes."""
    n_distinct = len(categories)
    if holds_dates(categories):
        raise UnfitRowsError(
            f'"{name}" is a text column that holds dates. Turn it into a date in a view, with '
            "to_date() for instance."
        )
    if holds_numbers(categories, n_values):
        raise UnfitRowsError(
            f'"{name}" is a text column that holds numbers. Cast it to a number in a view; if the '
            "numbers are codes, put a letter before them."
        )
    if n_distinct > 5 and n_distinct > (0.9 if n_values < 50 else 0.5) * n_values:
        raise UnfitRowsError(
            f'"{name}" has a new value in most rows ({n_distinct:,} in {n_values:,}), like a name '
            "or an id, so it gives no categories. Leave it out."
        )
    if n_distinct > MAX_CATEGORIES:
        raise UnfitRowsError(
            f'"{name}" has {n_distinct:,} categories, over the limit of {MAX_CATEGORIES:,}. '
            "Leave it out, or group its values in a view."
        )
    return _most_match(_NUMBER, categories)


def holds_dates(categories: Sequence[str]) -> bool:
    return len(categories) > _FEW_CODES and _most_match(_DATE, categories)


def holds_numbers(categories: Sequence[str], n_values: int) -> bool:
    """Too many of them to be codes."""
    is_many = len(categories) > _FEW_CODES or 2 * len(categories) > n_values
    return is_many and _most_match(_NUMBER, categories)


def _most_match(pattern: re.Pattern[str], texts: Sequence[str]) -> bool:
    some = texts[:: 1 + len(texts) // MAX_CATEGORIES]
    return sum(1 for text in some if pattern.fullmatch(text)) > 0.8 * len(some)


def is_heavily_skewed(column: Column, moments: Moments) -> bool:
    """A column of two values is exempt: it is a rare flag, which no log would change."""
    if len(column.values) < 20 or not abs(moments.skewness[0]) > 2:
        return False
    below = (moments.mean - moments.low) / moments.deviation
    above = (moments.high - moments.mean) / moments.deviation
    return bool(below[0] * above[0] > 1 + 1e-6)
