"""Which columns describe each cluster, and what they say of it.

Each column offers one trait. A number's trait is judged by Cohen's d and by Cliff's delta, which
compares ranks, so that a few extreme values cannot make a whole cluster "high". The strongest
traits are named, but a column that repeats one already named gives way to one that adds something
(maximal marginal relevance).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.numbers import known_range
from dbcluster.core.explain.effect_sizes import Contrast
from dbcluster.core.explain.weighted_sample import WeightedSample
from dbcluster.runtime.jit import kernel

_LEAST_STRENGTH = 0.3  # on the scale of Cohen's d
_LEAST_SHARE_OF_TOP = 0.25
_LEAST_DELTA = 0.15
_LEAST_ROWS = 5  # behind a trait that most of the cluster lacks
_MID_DELTA = 0.4
_WELL_APART = 0.15  # of two clusters' mean quantiles
_NARROW = 0.5  # of the spread of all rows' ranks
_REPEAT_DISCOUNT = 0.5  # off the strength of a column that ranks the rows just as a named one does
_CORRELATION_ROWS = 2_000


class Evidence(NamedTuple):
    """What one column says of each cluster."""

    contrast: Contrast
    strengths: Floats  # 0 where it says nothing
    is_missing: Bools  # what stands out is that it has no value
    is_high: Bools
    is_mid: Bools
    entries: Ints  # for a category, which of the contrast's entries to name
    zero_shares: Floats  # of a column whose least value is 0; else 0


def choose_traits(
    contrasts: Sequence[Contrast], sample: WeightedSample, count: int
) -> tuple[list[Evidence], Ints]:
    """Each column's evidence, and each cluster's best `count` columns; -1 where none is left."""
    quantiles = _quantiles(sample.values, sample.ranks, sample.weights)
    evidence = [_weigh(each, sample, f, quantiles[f]) for f, each in enumerate(contrasts)]
    some = quantiles[:, :: 1 + quantiles.shape[1] // _CORRELATION_ROWS]
    some = some - some.sum(axis=1, keepdims=True) / some.shape[1]
    return evidence, _choose(np.array([each.strengths for each in evidence]), some @ some.T, count)


@kernel
def _quantiles(values: Floats, ranks: Ints, weights: Floats) -> Floats:
    """The share of the table below each row's value, with ties counted half, less 1/2."""
    quantiles = np.zeros(values.shape)
    for f in range(len(values)):
        below, total = np.zeros(len(weights)), 0.0
        for row, weight in enumerate(weights):
            below[ranks[f, row]] += 0.0 if math.isnan(values[f, row]) else weight
        for rank, tied in enumerate(below):
            total += tied
            below[rank] = total - tied / 2
        for row in range(len(weights)):
            if not math.isnan(values[f, row]):
                quantiles[f, row] = below[ranks[f, row]] / (total or 1.0) - 0.5
    return quantiles


def _weigh(contrast: Contrast, sample: WeightedSample, f: int, quantiles: Floats) -> Evidence:
    k, effects = len(contrast.sizes), contrast.effects
    strengths, zero_shares, entries = np.zeros(k), np.zeros(k), np.zeros(k, np.int64)
    is_high, is_mid = np.zeros(k, np.bool_), np.zeros(k, np.bool_)
    if contrast.is_rate:
        _weigh_rates(contrast.means, effects, contrast.counts, strengths, is_high, entries)
    else:
        rows = sample.values[f], quantiles, sample.weights, sample.starts
        _weigh_numbers(*rows, effects, strengths, is_high, is_mid, zero_shares)
        if contrast.column.kind not in ("number", "money") or sample.ascending[f, 0] != 0:
            zero_shares = np.zeros(k)
    known = contrast.counts, contrast.sizes, contrast.has_few_values, contrast.missing_effects
    is_missing = _allow_for_missing(*known, strengths)
    return Evidence(contrast, strengths, is_missing, is_high, is_mid, entries, zero_shares)


@kernel
def _weigh_rates(
    shares: Floats, effects: Floats, counts: Ints, strengths: Floats, is_high: Bools, entries: Ints
) -> None:
    """By the category that most of a cluster has, if that sets it apart; else the largest effect.

    It fills in the last three arguments.
    """
    for c in range(len(counts)):
        commonest = largest = 0
        for entry in range(shares.shape[1]):
            commonest = entry if shares[c, entry] > shares[c, commonest] else commonest
            largest = entry if abs(effects[c, entry]) > abs(effects[c, largest]) else largest
        is_telling = effects[c, commonest] >= abs(effects[c, largest]) / 2
        entries[c] = commonest if is_telling and shares[c, commonest] > 0.5 else largest
        share, effect = shares[c, entries[c]], effects[c, entries[c]]
        is_rare = effect > 0 and share <= 0.5 and share * counts[c] < _LEAST_ROWS
        strengths[c], is_high[c] = 0.0 if is_rare else abs(effect), effect > 0


@kernel
def _weigh_numbers(
    values: Floats, quantiles: Floats, weights: Floats, starts: Ints, effects: Floats,
    strengths: Floats, is_high: Bools, is_mid: Bools, zero_shares: Floats,
) -> None:  # fmt: skip
    """Fills in the last four arguments."""
    k = len(strengths)
    known, middles, squares = np.zeros(k + 1), np.zeros(k + 1), np.zeros(k + 1)
    for c in range(k + 1):
        zeros = 0.0
        for row in range(starts[c], starts[c + 1]):
            known[c] += 0.0 if math.isnan(values[row]) else weights[row]
            middles[c] += weights[row] * quantiles[row]
            squares[c] += weights[row] * quantiles[row] ** 2
            zeros += weights[row] if values[row] == 0 else 0.0
        middles[c] /= known[c]
        if c < k:
            zero_shares[c] = zeros / known[c]

    all_known, all_squares = known.sum(), squares.sum()
    lowest, highest = known_range(middles[:k])
    for c in range(k):
        # Cliff's delta: how much likelier a row of the cluster is to lie above another row than
        # below it. Twice that is close to Cohen's d, for moderate effects on a bell curve.
        delta = 2 * middles[c] / (1 - known[c] / all_known)
        delta = delta if math.isfinite(delta) else 0.0
        is_high[c] = delta > 0
        if abs(delta) >= _LEAST_DELTA:
            strengths[c] = abs(delta) + max(effects[c, 0] * math.copysign(1.0, delta), 0.0) / 2

        variance = max(squares[c] / known[c] - middles[c] ** 2, 0.0)
        spread = math.sqrt(variance * all_known / all_squares)
        lies_between = lowest + _WELL_APART < middles[c] < highest - _WELL_APART
        is_mid[c] = lies_between and abs(delta) < _MID_DELTA and spread < _NARROW
        if is_mid[c]:
            strengths[c] = max(strengths[c], 1 - spread)


@kernel
def _allow_for_missing(
    counts: Ints, sizes: Ints, has_few_values: Bools, missing_effects: Floats, strengths: Floats
) -> Bools:
    """Weakens the traits that few rows show. Gives where having no value is the stronger one."""
    is_missing = np.empty(len(counts), np.bool_)
    for c in range(len(counts)):
        strength = 0.0 if has_few_values[c] else strengths[c] * math.sqrt(counts[c] / sizes[c])
        is_missing[c] = missing_effects[c] > strength
        strengths[c] = max(strength, missing_effects[c])
    return is_missing


@kernel
def _choose(strengths: Floats, products: Floats, count: int) -> Ints:
    """`strengths` are by column and cluster, and `products` those of the centred quantiles."""
    n_columns, k = strengths.shape
    chosen = np.full((k, count), -1)
    for c in range(k):
        left, repeats = strengths[:, c].copy(), np.zeros(n_columns)
        least = max(_LEAST_STRENGTH, _LEAST_SHARE_OF_TOP * known_range(left)[1])
        for place in range(count):
            best, most = -1, 0.0
            for f in range(n_columns):
                score = np.rint(1e9 * left[f] * (1 - _REPEAT_DISCOUNT * repeats[f]))
                if left[f] >= least and score > most:
                    best, most = f, score
            if best < 0:
                break
            chosen[c, place], left[best] = best, 0.0
            for f in range(n_columns):  # by the square of Spearman's correlation
                lengths = max(products[best, best], 1e-18) * max(products[f, f], 1e-18)
                repeats[f] = max(repeats[f], products[best, f] ** 2 / lengths)
    return chosen
