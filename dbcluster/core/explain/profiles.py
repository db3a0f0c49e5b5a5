"""Each cluster's features and categories, ranked by effect."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dbcluster.core.explain.effect_sizes import Contrast
from dbcluster.core.explain.value_text import value_text


class Profile(NamedTuple):
    """A figure is None where there is no value to take it from."""

    label: int
    feature: str
    category: str | None
    mean: float | None  # for a category, its share of the rows that have one
    median: float | None  # None for a category
    overall_mean: float | None
    effect: float
    rank: int
    typical: str  # the median or the commonest category, as text


def profile(contrasts: Sequence[Contrast], k: int) -> tuple[Profile, ...]:
    by_label: list[list[_Entry]] = [[] for _ in range(k)]
    for contrast in contrasts:
        for label, entry in _entries(contrast):
            by_label[label].append(entry)
    return tuple(
        Profile(label, *entry[:-1], rank, entry[-1])
        for label, entries in enumerate(by_label)
        for rank, entry in enumerate(sorted(entries, key=_rank_order), start=1)
    )


# A profile without its label and rank.
_Entry = tuple[str, str | None, float | None, float | None, float | None, float, str]


def _rank_order(entry: _Entry) -> tuple[float, float]:
    """The largest effect first. Of two that are equal but for their sign, the positive one."""
    effect = entry[5]
    return -round(abs(effect), 12), -effect


def _entries(contrast: Contrast) -> Iterator[tuple[int, _Entry]]:
    column = contrast.column
    is_category = column.kind == "category"
    arrays = (contrast.codes, contrast.means, contrast.overall_means, contrast.effects)
    clusters = zip(contrast.medians.tolist(), *(array.tolist() for array in arrays), strict=True)
    for label, (middle, *slots) in enumerate(clusters):
        typical = value_text(column, middle)
        median = None if is_category else _known(middle)
        for code, mean, overall, effect in zip(*slots, strict=True):
            if code >= 0:
                category = column.categories[code] if is_category else None
                figures = _known(mean), median, _known(overall), effect
                yield label, (column.name, category, *figures, typical)


def _known(value: float) -> float | None:
    return value if math.isfinite(value) else None
