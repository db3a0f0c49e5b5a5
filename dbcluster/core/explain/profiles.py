"""Each cluster's features and categories, ranked by effect."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dbcluster.core.explain.effect_sizes import Contrast
from dbcluster.core.explain.value_text import percentage, value_text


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
    typical: str  # the median, the rate or the commonest category, as text
    n_values: int  # the cluster's rows that have a value in the column
    share_of_total: float | None  # the cluster's part of the column's sum


def profile(contrasts: Sequence[Contrast], k: int) -> tuple[Profile, ...]:
    by_label: list[list[tuple[bool, Profile]]] = [[] for _ in range(k)]
    for contrast in contrasts:
        has_few_values = contrast.has_few_values.tolist()
        for row in _unranked(contrast):
            by_label[row.label].append((has_few_values[row.label], row))
    return tuple(
        row._replace(rank=rank)
        for rows in by_label
        for rank, (_, row) in enumerate(sorted(rows, key=_rank_order), start=1)
    )


def _rank_order(entry: tuple[bool, Profile]) -> tuple[bool, float, float]:
    """The largest effect first, and the positive one on a tie. Figures from few values go last."""
    has_few_values, row = entry
    return has_few_values, -round(abs(row.effect), 12), -row.effect


def _unranked(contrast: Contrast) -> Iterator[Profile]:
    column = contrast.column
    is_category = column.kind == "category"
    arrays = (
        *(contrast.medians, contrast.counts, contrast.codes, contrast.means),
        *(contrast.overall_means, contrast.effects, contrast.shares_of_total),
    )
    clusters = zip(*(array.tolist() for array in arrays), strict=True)
    for label, (middle, count, *entries) in enumerate(clusters):
        median = None if is_category else _known(middle)
        typical = value_text(column, middle // 1 if contrast.is_year else middle)
        for code, mean, overall, effect, share in zip(*entries, strict=True):
            if code >= 0:
                category = column.categories[code] if is_category else None
                text = percentage(mean) if contrast.is_rate and not is_category else typical
                figures = _known(mean), median, _known(overall), effect
                yield Profile(label, column.name, category, *figures, 0, text, count, _known(share))


def _known(value: float) -> float | None:
    return value if math.isfinite(value) else None
