"""Signs that a column is not the feature that it was taken for."""

import re
from collections.abc import Sequence

import numpy as np

from dbcluster.core.columns import Column
from dbcluster.core.findings import Caution
from dbcluster.core.prepare.moments import Moments
from dbcluster.errors import InputError

MAX_CATEGORIES = 1000

_NUMBER = re.compile(r"\s*[-+]?[$€£]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|pk|uuid|zip|zipcode|postcode))$|[a-z](Id|ID)$")
_MESSAGES = {
    "constant_feature": "{} has one value throughout, so it was given no weight.",
    "imputed_values": "Missing values of {} were filled with the median, or for a category the "
    'commonest value and for a vector the mean. Set "missing" to "skip" to leave such rows out.',
    "heavy_skew": "{} is heavily skewed, so a few extreme rows may decide the clusters. "
    'Consider the option "log".',
    "looks_like_id": "{} looks like an identifier, which says nothing about likeness. "
    "Consider leaving it out of the features.",
    "numeric_text": "{} is text that holds numbers, and was taken as categories. "
    "If their size matters, cast it to a number in a view.",
}


def cautions_for(suspicions: dict[str, dict[str, bool]]) -> tuple[Caution, ...]:
    """One warning for each kind of suspicion, naming its columns."""
    cautions = []
    for code, message in _MESSAGES.items():
        if names := [f'"{name}"' for name, found in suspicions.items() if found.get(code)]:
            listed = ", ".join(names[:20]) + (f" and {len(names) - 20} more" if names[20:] else "")
            cautions.append(
                Caution(code, message.format(f"each of {listed}" if names[1:] else listed))
            )
    return tuple(
        Caution(each.code, each.message[0].upper() + each.message[1:]) for each in cautions
    )


def check_categories(name: str, categories: Sequence[str], n_values: int) -> bool:
    """Refuse text that is no set of categories. True if it is a few numbers, such as codes."""
    n_distinct = len(categories)
    n_numbers = sum(1 for text in categories[:MAX_CATEGORIES] if _NUMBER.fullmatch(text))
    holds_numbers = n_numbers > 0.8 * min(n_distinct, MAX_CATEGORIES)
    if holds_numbers and (n_distinct > 10 or 2 * n_distinct > n_values):
        raise InputError(
            f'"{name}" is a text column that holds numbers. Cast it to a number in a view; if the '
            "numbers are codes, put a letter before them."
        )
    if n_distinct > 5 and n_distinct > (0.9 if n_values < 50 else 0.5) * n_values:
        raise InputError(
            f'"{name}" has a new value in nearly every row ({n_distinct:,} in {n_values:,}), like '
            "a name or an id, so it gives no categories. Leave it out."
        )
    if n_distinct > MAX_CATEGORIES:
        raise InputError(
            f'"{name}" has {n_distinct:,} categories, over the limit of {MAX_CATEGORIES:,}. '
            "Leave it out, or group its values in a view."
        )
    return holds_numbers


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
    dense = moments.high[0] - moments.low[0] < len(head) ** 2 / 20
    return bool(np.mean(np.diff(head) == 1) > 0.7 or (dense and len(np.unique(head)) == len(head)))
