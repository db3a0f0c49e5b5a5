"""A short phrase for each cluster, such as "high spend, early joined, mostly plan = pro".

The phrase names the few columns with the largest effect sizes. Clusters that would read the same
get one more column, and then their typical values.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.explain.cluster_rows import ClusterRows
from dbcluster.core.explain.effect_sizes import Contrast
from dbcluster.core.explain.value_text import value_text

_TRAITS = 3
_LEAST_EFFECT = 0.3
_LEAST_SHARE_OF_TOP = 0.25
_NARROW = 0.5  # in standard deviations
_LONGEST_VALUE = 60
_FLAG_ROWS = 200  # of each cluster, that show whether a column holds only 0 and 1
_EARLY_RECENT = ("early", "recent")
_ENDS = {
    "date": _EARLY_RECENT,
    "timestamp": _EARLY_RECENT,
    "timestamptz": _EARLY_RECENT,
    "interval": ("short", "long"),
}


class _Trait(NamedTuple):
    phrase: str
    figure: str


def describe(contrasts: Sequence[Contrast], clusters: ClusterRows) -> tuple[str, ...]:
    if clusters.sizes[0] == len(clusters.labels):
        return ("all rows",)
    if not contrasts:
        return ("no column to describe it by",) * clusters.k
    middles = [_in_the_middle(contrast) for contrast in contrasts]
    strengths = np.stack(list(map(_strengths, contrasts, middles)), axis=1)
    strongest = np.argsort(-strengths, axis=1, kind="stable")[:, : _TRAITS + 1]
    least = np.maximum(_LEAST_EFFECT, _LEAST_SHARE_OF_TOP * strengths.max(axis=1))
    some_rows = clusters.sample(np.minimum(clusters.sample_sizes, _FLAG_ROWS))
    flags = [_is_flag(contrast, some_rows) for contrast in contrasts]
    traits = [
        [
            _trait(contrasts[i], label, middles[i][label], flags[i])
            for i in positions
            if strengths[label, i] >= least[label]
        ]
        for label, positions in enumerate(strongest.tolist())
    ]
    return _tell_apart([_wordings(cluster_traits) for cluster_traits in traits])


def _strengths(contrast: Contrast, middle: Bools) -> Floats:
    """How much the column says of each cluster. Being in the middle, or blank, counts too."""
    is_blank = np.isnan(contrast.means[:, 0])
    effects = np.where(is_blank, float(not is_blank.all()), np.abs(contrast.effects).max(axis=1))
    return np.where(middle, np.maximum(effects, 1 - contrast.spreads), effects)


def _in_the_middle(contrast: Contrast) -> Bools:
    """The narrow clusters near the overall mean that have others well to each side."""
    effects = contrast.effects[:, 0]
    is_between = (effects > effects.min() + _NARROW) & (effects < effects.max() - _NARROW)
    return is_between & (np.abs(effects) < _NARROW) & (contrast.spreads < _NARROW)


def _is_flag(contrast: Contrast, rows: Ints) -> bool:
    """Whether the column is a boolean that is stored as 0 and 1."""
    if contrast.column.kind != "number" or (np.abs(contrast.means - 0.5) > 0.5).any():
        return False
    values = contrast.column.values[rows]
    return bool(np.isin(values[np.isfinite(values)], (0, 1)).all())


def _trait(contrast: Contrast, label: int, is_mid: bool, is_flag: bool) -> _Trait:
    column = contrast.column
    if np.isnan(contrast.means[label, 0]):
        return _Trait(f"missing {column.name}", "100%")
    if column.kind == "category":
        return _category_trait(contrast, label)
    mean, effect = float(contrast.means[label, 0]), float(contrast.effects[label, 0])
    if is_flag or column.kind == "boolean":
        share = mean if effect > 0 else 1 - mean
        subject = column.name if effect > 0 else f"not {column.name}"
        if is_flag:
            subject = f"{column.name} = {int(effect > 0)}"
        return _share_trait(subject, share, abs(effect))
    word = "mid" if is_mid else _ENDS.get(column.kind, ("low", "high"))[effect > 0]
    median = float(contrast.medians[label])
    typical = value_text(column, _rounded(contrast, mean if np.isnan(median) else median))
    return _Trait(f"{word} {column.name}", f"about {typical}")


def _rounded(contrast: Contrast, value: float) -> float:
    """To three digits, or as many more as it takes to tell the clusters' medians apart."""
    span = float(np.fmax.reduce(contrast.medians)) - float(np.fmin.reduce(contrast.medians))
    if contrast.column.kind != "number" or not 0 < span < math.inf:
        return value
    digits = 2 - math.floor(math.log10(span))
    return round(value, max(digits, 2 - math.floor(math.log10(abs(value) or span))))


def _category_trait(contrast: Contrast, label: int) -> _Trait:
    """What most of the cluster is, where that sets it apart; else the largest effect."""
    shares, effects = contrast.means[label], contrast.effects[label]
    slot = shares.argmax()
    if shares[slot] <= 0.5 or effects[slot] < np.abs(effects).max() / 2:
        slot = np.abs(effects).argmax()
    value = contrast.column.categories[contrast.codes[label, slot]]
    if len(value) > _LONGEST_VALUE:
        value = value[: _LONGEST_VALUE - 3] + "..."
    return _share_trait(f"{contrast.column.name} = {value}", shares[slot], effects[slot])


def _share_trait(subject: str, share: float, effect: float) -> _Trait:
    if effect > 0:
        word = "mostly" if share > 0.5 else "more often"
    else:
        word = "rarely" if share < 0.1 else "less often"
    return _Trait(f"{word} {subject}", f"{share:.0%}")


def _wordings(traits: list[_Trait]) -> list[str]:
    """The description, then ever fuller ones for when another cluster has the same."""
    if not traits:
        return ["close to the overall average"] * 3
    return [
        ", ".join(trait.phrase for trait in traits[:_TRAITS]),
        ", ".join(trait.phrase for trait in traits),
        ", ".join(f"{trait.phrase} ({trait.figure})" for trait in traits[:_TRAITS]),
    ]


def _tell_apart(wordings: list[list[str]]) -> tuple[str, ...]:
    chosen = [options[0] for options in wordings]
    for level in (1, 2):
        counts = Counter(_unordered(text) for text in chosen)
        chosen = [
            options[level] if counts[_unordered(text)] > 1 else text
            for text, options in zip(chosen, wordings, strict=True)
        ]
    return tuple(chosen)


def _unordered(description: str) -> frozenset[str]:
    """The same traits in another order say the same."""
    return frozenset(description.split(", "))
