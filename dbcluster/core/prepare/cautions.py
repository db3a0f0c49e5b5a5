"""Signs that a column is not the feature that it was taken for."""

import re
from collections.abc import Sequence

import numpy as np

from dbcluster.core.data.columns import Column
from dbcluster.core.data.findings import Caution
from dbcluster.core.prepare.moments import Moments
from dbcluster.errors import InputError

MAX_CATEGORIES = 1000

_NUMBER = re.compile(r"\s*[-+]?[$€£]?\s*(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?\s*[%$€£]?\s*")
_DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T][\d:.+Z-]+)?\s*"
)
_FEW_CODES = 10
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|pk|uuid|zip|zipcode|postcode))$|[a-z](Id|ID)$")
_MOST_NAMED = 20
_MESSAGES = {
    "constant_feature": "No weight was given to {}, which {has} one value throughout.",
    "imputed_values": "Missing values of {} were filled with the median, or for a category the "
    'commonest value and for a vector the mean. Set "missing" to "skip" to leave such rows out.',
    "heavy_skew": "{} {has} a long tail, so a few extreme rows may decide the clusters. "
    'The option "log" shortens it.',
    "looks_like_id": "{} {has} the look of an identifier, which says nothing about likeness. "
    "Name the features to leave that out.",
    "numeric_text": "{} {has} numbers stored as text, which were taken as categories. "
    "If their size matters, cast them in a view.",
}


def cautions_for(suspicions: dict[str, dict[str, bool]]) -> tuple[Caution, ...]:
    """One warning for each kind of suspicion, naming its columns."""
    cautions = []
    for code, message in _MESSAGES.items():
        if names := [name for name, found in suspicions.items() if found.get(code)]:
            has = "each have" if names[1:] else "has"
            cautions.append(Caution(code, message.format(_listed(names), has=has)))
    return tuple(cautions)


def _listed(names: list[str]) -> str:
    items = [f'"{name}"' for name in names[:_MOST_NAMED]]
    if names[_MOST_NAMED:]:
        items.append(f"{len(names) - _MOST_NAMED} more")
    return f"{', '.join(items[:-1])} and {items[-1]}" if items[1:] else items[0]


def check_categories(name: str, categories: Sequence[str], n_values: int) -> bool:
    """Refuse text that is no set of categories. True if it is a few numbers, such as codes."""
    n_distinct = len(categories)
    if n_distinct > _FEW_CODES and _most_match(_DATE, categories):
        raise InputError(
            f'"{name}" is a text column that holds dates. Turn it into a date in a view, with '
            "to_date() for instance."
        )
    holds_numbers = _most_match(_NUMBER, categories)
    if holds_numbers and (n_distinct > _FEW_CODES or 2 * n_distinct > n_values):
        raise InputError(
            f'"{name}" is a text column that holds numbers. Cast it to a number in a view; if the '
            "numbers are codes, put a letter before them."
        )
    if n_distinct > 5 and n_distinct > (0.9 if n_values < 50 else 0.5) * n_values:
        raise InputError(
            f'"{name}" has a new value in most rows ({n_distinct:,} in {n_values:,}), like a name '
            "or an id, so it gives no categories. Leave it out."
        )
    if n_distinct > MAX_CATEGORIES:
        raise InputError(
            f'"{name}" has {n_distinct:,} categories, over the limit of {MAX_CATEGORIES:,}. '
            "Leave it out, or group its values in a view."
        )
    return holds_numbers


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


def looks_like_an_id(column: Column, moments: Moments) -> bool:
    """Whole numbers that are named like an id, never repeat, or count the rows off."""
    head = column.values[:10_000]
    head = head[np.isfinite(head)]
    if column.kind != "number" or (head != np.round(head)).any():
        return False
    if _ID_NAME.search(column.name):
        return True
    if len(head) < 30:
        return False
    # Measurements this densely packed would repeat.
    dense = moments.high[0] < moments.low[0] + len(head) ** 2 / 20
    counts_off = np.mean(np.diff(head / 2) == 0.5) > 0.7  # halves cannot overflow
    return bool(counts_off or (dense and len(np.unique(head)) == len(head)))
