"""A short phrase for each cluster, such as "high spend, early joined, mostly plan = pro".

It puts the traits of `trait_choice` into words. Clusters that would read the same get one more
trait, and then their typical values.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dbcluster.core.data.numbers import known_range
from dbcluster.core.explain.effect_sizes import Contrast
from dbcluster.core.explain.trait_choice import Evidence, choose_traits
from dbcluster.core.explain.value_text import percentage, shortened, value_text
from dbcluster.core.explain.weighted_sample import WeightedSample

NOTHING_STANDS_OUT = "close to the overall average"

_TRAITS = 3
_CLEAR_STRENGTH = 0.6  # on the scale of Cohen's d
_TIME_WORDS = {
    **dict.fromkeys(["date", "timestamp", "timestamptz"], ("early", "recent")),
    "interval": ("short", "long"),
}


class _Trait(NamedTuple):
    phrase: str
    figure: Callable[[], str] = str  # added where two clusters would read the same


def describe(contrasts: Sequence[Contrast], sample: WeightedSample) -> list[str]:
    """The sample has a column for each of the contrasts."""
    evidence, chosen = choose_traits(contrasts, sample, _TRAITS + 1)  # one to spare
    return _tell_apart(
        [
            [_trait(evidence[f], label) for f in columns if f >= 0]
            for label, columns in enumerate(chosen.tolist())
        ]
    )


def _trait(evidence: Evidence, label: int) -> _Trait:
    contrast = evidence.contrast
    known = contrast.counts[label] / contrast.sizes[label]
    if evidence.is_missing[label]:
        phrase = f"{'mostly ' if known else ''}missing {contrast.column.name}"
        return _Trait(phrase, lambda: percentage(1 - known))
    trait = _rate_trait(evidence, label) if contrast.is_rate else _number_trait(evidence, label)
    return trait if known >= 0.5 else _Trait(f"{trait.phrase} where known", trait.figure)


def _rate_trait(evidence: Evidence, label: int) -> _Trait:
    contrast, entry = evidence.contrast, evidence.entries[label]
    column, share = contrast.column, contrast.means[label, entry]
    if contrast.effects[label, entry] > 0:
        word = "mostly" if share > 0.5 else "more often"
    else:
        word = "rarely" if share < 0.1 else "less often"
    if column.kind != "category":
        word = {0.0: "never", 1.0: "always"}.get(share, word)
        subject = column.name if column.kind == "boolean" else f"{column.name} = 1"
        if word == "never" and column.kind == "number":
            word, subject = "always", f"{column.name} = 0"
    else:
        subject = f"{column.name} = {shortened(column.categories[contrast.codes[label, entry]])}"
        word = word if share else "never"
    if word in ("never", "always") or (word == "mostly" and column.kind == "category"):
        return _Trait(f"{word} {subject}", lambda: percentage(share))
    return _Trait(f"{word} {subject} ({percentage(share)})")


def _number_trait(evidence: Evidence, label: int) -> _Trait:
    contrast, zeros = evidence.contrast, evidence.zero_shares[label]
    column, is_high = contrast.column, bool(evidence.is_high[label])
    if zeros > 0.75 and not is_high:
        phrase = f"{'mostly ' if zeros < 1 else ''}zero {column.name}"
        return _Trait(phrase, lambda: percentage(zeros))
    words = _TIME_WORDS.get("date" if contrast.is_year else column.kind, ("low", "high"))
    word = "mid" if evidence.is_mid[label] else words[is_high]
    if evidence.strengths[label] < _CLEAR_STRENGTH and word != "mid":
        word = f"somewhat {word}"
    return _Trait(f"{word} {column.name}", lambda: f"about {_typical(contrast, label)}")


def _typical(contrast: Contrast, label: int) -> str:
    median = float(contrast.medians[label])
    value = float(contrast.means[label, 0]) if math.isnan(median) else median
    return value_text(contrast.column, _rounded(contrast, value))


def _rounded(contrast: Contrast, value: float) -> float:
    """To three digits, or as many more as it takes to tell the clusters' medians apart."""
    low, high = known_range(contrast.medians)
    span = high - low
    if contrast.is_year:
        return math.floor(value)
    if contrast.column.kind != "number" or not 0 < span < math.inf:
        return value
    digits = 2 - math.floor(math.log10(span))
    return round(value, max(digits, 2 - math.floor(math.log10(abs(value) or span))))


def _phrases(traits: list[_Trait]) -> list[str]:
    return [trait.phrase for trait in traits]


def _with_figures(traits: list[_Trait]) -> list[str]:
    figures = [(trait.phrase, trait.figure()) for trait in traits[:_TRAITS]]
    return [f"{phrase} ({figure})" if figure else phrase for phrase, figure in figures]


def _tell_apart(traits: list[list[_Trait]]) -> list[str]:
    """Each cluster's phrases, or ever fuller ones where another cluster has the same."""
    chosen = [_phrases(own[:_TRAITS]) for own in traits]
    for fuller in (_phrases, _with_figures):
        counts = Counter(map(frozenset, chosen))  # the same traits in another order say the same
        if len(counts) == len(chosen):
            break
        chosen = [
            fuller(own) if counts[frozenset(parts)] > 1 else parts
            for parts, own in zip(chosen, traits, strict=True)
        ]
    return [", ".join(parts) or NOTHING_STANDS_OUT for parts in chosen]
