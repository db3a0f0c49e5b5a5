"""A short phrase for each cluster, such as "high spend, early joined, mostly plan = pro".

Each column offers one trait. A number's trait is judged by Cohen's d and by Cliff's delta, which
compares ranks, so that a few extreme values cannot make a whole cluster "high". The strongest
traits are named, but a column that repeats one already named gives way to one that adds something
(maximal marginal relevance). Clusters that would read the same get one more trait, and then their
typical values.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.explain.effect_sizes import Contrast
from dbcluster.core.explain.value_text import percentage, shortened, value_text
from dbcluster.core.explain.weighted_sample import WeightedSample

NOTHING_STANDS_OUT = "close to the overall average"

_TRAITS = 3
_LEAST_STRENGTH = 0.3  # on the scale of Cohen's d
_CLEAR_STRENGTH = 0.6
_LEAST_SHARE_OF_TOP = 0.25
_LEAST_DELTA = 0.15
_LEAST_ROWS = 5  # behind a trait that most of the cluster lacks
_MID_DELTA = 0.4
_NARROW = 0.5  # of the spread of all rows' ranks
_REPEAT_DISCOUNT = 0.5  # off the strength of a column that ranks the rows just as a named one does
_CORRELATION_ROWS = 2_000
_TIME_WORDS = {
    **dict.fromkeys(["date", "timestamp", "timestamptz"], ("early", "recent")),
    "interval": ("short", "long"),
}


class _Trait(NamedTuple):
    phrase: str
    figure: str = ""  # added where two clusters would read the same


class _Evidence(NamedTuple):
    """What one column says of each cluster."""

    contrast: Contrast
    strengths: Floats  # 0 where it says nothing
    is_missing: Bools  # what stands out is that it has no value
    is_high: Bools
    is_mid: Bools
    entries: Ints  # for a category, which of the contrast's entries to name
    zero_shares: Floats  # of a column whose least value is 0; else 0


def describe(contrasts: Sequence[Contrast], sample: WeightedSample) -> list[str]:
    """The sample has a column for each of the contrasts."""
    labels = np.repeat(np.arange(len(sample.starts) - 1), np.diff(sample.starts))
    quantiles = np.stack([_quantiles(sample, f) for f in range(len(contrasts))])
    with np.errstate(all="ignore"):  # a cluster may have no value in a column
        evidence = [
            _weigh(contrast, values, own, sample.weights, labels)
            for contrast, values, own in zip(contrasts, sample.values, quantiles, strict=True)
        ]
    chosen = _choose(np.stack([each.strengths for each in evidence], axis=1), quantiles)
    return _tell_apart(
        [
            _wordings([_trait(evidence[f], label) for f in columns if f >= 0])
            for label, columns in enumerate(chosen.tolist())
        ]
    )


def _quantiles(sample: WeightedSample, f: int) -> Floats:
    """The share of the table below each row's value, with ties counted half, less 1/2."""
    is_known = ~np.isnan(sample.values[f])
    weights = np.bincount(sample.ranks[f], sample.weights * is_known)
    below = (np.cumsum(weights) - weights / 2) / (weights.sum() or 1.0)
    return np.where(is_known, below[sample.ranks[f]] - 0.5, 0.0)


def _weigh(
    contrast: Contrast, values: Floats, quantiles: Floats, weights: Floats, labels: Ints
) -> _Evidence:
    k = len(contrast.sizes)
    known = np.bincount(labels, weights * ~np.isnan(values), k + 1)

    def cluster_means(of_rows: Floats | Bools) -> Floats:
        return (np.bincount(labels, weights * of_rows, k + 1) / known)[:k]

    entries, is_mid, zero_shares = _telling_entries(contrast), np.zeros(k, bool), np.zeros(k)
    effects = contrast.effects[np.arange(k), entries]
    strengths, is_high = np.abs(effects), effects > 0
    if contrast.is_rate:
        shares = contrast.means[np.arange(k), entries]
        is_rare = (effects > 0) & (shares <= 0.5) & (shares * contrast.counts < _LEAST_ROWS)
        strengths[is_rare] = 0
    else:
        # Cliff's delta: how much likelier a row of the cluster is to lie above another row than
        # below it. Twice that is close to Cohen's d, for moderate effects on a bell curve.
        middles = cluster_means(quantiles)
        deltas = np.nan_to_num(2 * middles / (1 - known[:k] / known.sum()), posinf=0, neginf=0)
        is_high = deltas > 0
        strengths = np.abs(deltas) + np.maximum(effects * np.sign(deltas), 0) / 2
        strengths[np.abs(deltas) < _LEAST_DELTA] = 0

        variances = np.maximum(cluster_means(quantiles**2) - middles**2, 0)
        spreads = np.sqrt(variances * known.sum() / (weights @ quantiles**2))
        is_mid = _lie_between(middles) & (np.abs(deltas) < _MID_DELTA) & (spreads < _NARROW)
        strengths = np.where(is_mid, np.maximum(strengths, 1 - spreads), strengths)
        if contrast.column.kind in ("number", "money") and np.fmin.reduce(values) == 0:
            zero_shares = cluster_means(values == 0)

    strengths = np.where(contrast.has_few_values, 0, strengths)
    strengths *= np.sqrt(contrast.counts / contrast.sizes)
    is_missing = contrast.missing_effects > strengths
    strengths = np.maximum(strengths, contrast.missing_effects)
    return _Evidence(contrast, strengths, is_missing, is_high, is_mid, entries, zero_shares)


def _telling_entries(contrast: Contrast) -> Ints:
    """The category that most of a cluster has, if that sets it apart; else the largest effect."""
    labels, sizes = np.arange(len(contrast.sizes)), np.abs(contrast.effects)
    commonest = np.nan_to_num(contrast.means).argmax(axis=1)
    is_telling = contrast.effects[labels, commonest] >= sizes.max(axis=1) / 2
    is_telling &= contrast.means[labels, commonest] > 0.5
    return np.where(is_telling, commonest, sizes.argmax(axis=1))


def _lie_between(quantiles: Floats) -> Bools:
    """The clusters that have others well to each side."""
    lowest, highest = np.fmin.reduce(quantiles), np.fmax.reduce(quantiles)
    return np.asarray((quantiles > lowest + 0.15) & (quantiles < highest - 0.15))


def _choose(strengths: Floats, quantiles: Floats) -> Ints:
    """Each cluster's columns, one more than a description usually names; -1 where none is left."""
    least = np.maximum(_LEAST_STRENGTH, _LEAST_SHARE_OF_TOP * strengths.max(axis=1, keepdims=True))
    left = np.where(strengths >= least, strengths, 0.0)
    some = quantiles[:, :: 1 + quantiles.shape[1] // _CORRELATION_ROWS]
    some = some - some.mean(axis=1, keepdims=True)
    some /= np.maximum(np.linalg.norm(some, axis=1, keepdims=True), 1e-9)

    labels, repeats = np.arange(len(left)), np.zeros_like(left)
    squared_correlations = (some @ some.T) ** 2  # Spearman's
    chosen = []
    for _ in range(_TRAITS + 1):
        best = np.round(left * (1 - _REPEAT_DISCOUNT * repeats), 9).argmax(axis=1)
        chosen.append(np.where(left[labels, best] > 0, best, -1))
        left[labels, best] = 0
        repeats = np.maximum(repeats, squared_correlations[best])
    return np.stack(chosen, axis=1)


def _trait(evidence: _Evidence, label: int) -> _Trait:
    contrast = evidence.contrast
    known = contrast.counts[label] / contrast.sizes[label]
    if evidence.is_missing[label]:
        phrase = f"{'mostly ' if known else ''}missing {contrast.column.name}"
        return _Trait(phrase, percentage(1 - known))
    trait = _rate_trait(evidence, label) if contrast.is_rate else _number_trait(evidence, label)
    return trait if known >= 0.5 else _Trait(f"{trait.phrase} where known", trait.figure)


def _rate_trait(evidence: _Evidence, label: int) -> _Trait:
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
        return _Trait(f"{word} {subject}", percentage(share))
    return _Trait(f"{word} {subject} ({percentage(share)})")


def _number_trait(evidence: _Evidence, label: int) -> _Trait:
    contrast, zeros = evidence.contrast, evidence.zero_shares[label]
    column, is_high = contrast.column, bool(evidence.is_high[label])
    if zeros > 0.75 and not is_high:
        return _Trait(f"{'mostly ' if zeros < 1 else ''}zero {column.name}", percentage(zeros))
    words = _TIME_WORDS.get("date" if contrast.is_year else column.kind, ("low", "high"))
    median = float(contrast.medians[label])
    value = float(contrast.means[label, 0]) if math.isnan(median) else median
    typical = value_text(column, _rounded(contrast, value))
    word = "mid" if evidence.is_mid[label] else words[is_high]
    if evidence.strengths[label] < _CLEAR_STRENGTH and word != "mid":
        word = f"somewhat {word}"
    return _Trait(f"{word} {column.name}", f"about {typical}")


def _rounded(contrast: Contrast, value: float) -> float:
    """To three digits, or as many more as it takes to tell the clusters' medians apart."""
    span = float(np.fmax.reduce(contrast.medians)) - float(np.fmin.reduce(contrast.medians))
    if contrast.is_year:
        return math.floor(value)
    if contrast.column.kind != "number" or not 0 < span < math.inf:
        return value
    digits = 2 - math.floor(math.log10(span))
    return round(value, max(digits, 2 - math.floor(math.log10(abs(value) or span))))


def _wordings(traits: list[_Trait]) -> list[list[str]]:
    """The description's parts, then ever fuller ones for when another cluster has the same."""
    phrases = [trait.phrase for trait in traits]
    figures = [f"{phrase} ({figure})" if figure else phrase for phrase, figure in traits]
    return [phrases[:_TRAITS], phrases, figures[:_TRAITS]]


def _tell_apart(wordings: list[list[list[str]]]) -> list[str]:
    chosen = [options[0] for options in wordings]
    for level in (1, 2):
        counts = Counter(map(frozenset, chosen))  # the same traits in another order say the same
        chosen = [
            options[level] if counts[frozenset(parts)] > 1 else parts
            for parts, options in zip(chosen, wordings, strict=True)
        ]
    return [", ".join(parts) or NOTHING_STANDS_OUT for parts in chosen]
