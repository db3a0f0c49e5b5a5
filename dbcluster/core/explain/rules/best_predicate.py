"""The best predicate on one column, from a histogram of the rows that pass the rest of the rule.

A rule's score is hits / (bias + matched), where `matched` rows pass the rule and `hits` of them are
in the cluster. With the cluster's size for `bias`, that is half the F1 score. A larger bias favours
coverage over precision.
"""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.explain.rules.predicates import MAX_INTERVALS
from dbcluster.runtime.jit import inline, kernel

# The fields of a histogram, which has a row per bin of values or per category.
HITS, MATCHED, LOWEST, HIGHEST = range(4)

_LEAST_GAIN_OF_BOUND = 0.005  # a second threshold must raise the score by this share
_LEAST_GAIN_OF_CATEGORY = 0.02  # and one more listed category by this
# A round threshold may cost this share of the score, and add this share of the rule's errors.
_ROUNDING_COST, _ROUNDING_ERRORS = 0.01, 0.08


@kernel
def best_range(histogram: Floats, bias: float, intervals: Floats, slack: Floats) -> float:
    """Writes the best interval and the slack of its ends, and returns its score."""
    first, last = _best_bins(histogram, bias)
    score = _score(histogram, first, last, bias)
    end = len(histogram) - 1
    if _score(histogram, 0, last, bias) >= score * (1 - _LEAST_GAIN_OF_BOUND):
        first = 0
    if _score(histogram, first, end, bias) >= score * (1 - _LEAST_GAIN_OF_BOUND):
        last = end
    hits, matched = _totals(histogram, first, last)
    score = hits / (bias + matched)
    least = score * (1 - min(_ROUNDING_COST, _ROUNDING_ERRORS * (1 - 2 * score))) - 1e-12

    for side in range(2):
        edge, outward = (last, 1) if side else (first, -1)
        outer = _how_far(histogram, edge + outward, outward, 1.0, hits, bias + matched, least)
        inner = _how_far(histogram, edge, -outward, -1.0, hits, bias + matched, least)
        if np.isnan(outer) or np.isnan(inner):
            intervals[0, side] = outward * np.inf
            continue
        slack[side, 0], slack[side, 1] = (inner, outer) if side else (outer, inner)
        intervals[0, side] = slack[side, 0] / 2 + slack[side, 1] / 2
    return 0.0 if intervals[0, 0] == -np.inf and intervals[0, 1] == np.inf else score


@inline
def _totals(histogram: Floats, first: int, last: int) -> tuple[float, float]:
    hits = matched = 0.0
    for b in range(first, last + 1):
        hits += histogram[b, HITS]
        matched += histogram[b, MATCHED]
    return hits, matched


@kernel
def _score(histogram: Floats, first: int, last: int, bias: float) -> float:
    hits, matched = _totals(histogram, first, last)
    return hits / (bias + matched)


@kernel
def _best_bins(histogram: Floats, bias: float) -> tuple[int, int]:
    """The consecutive bins with the best score, by Dinkelbach's method for maximising a ratio.

    Kadane's scan finds the bins with the largest sum of hits - score x matched. If any bins beat
    the current score then these do, so the scan repeats until the score stops rising.
    """
    first, last = 0, len(histogram) - 1
    score = _score(histogram, first, last, bias)
    while True:
        best = total = 0.0
        start, run_first, run_last = 0, first, last
        for b in range(len(histogram)):
            if total <= 0:
                total, start = 0.0, b
            total += histogram[b, HITS] - score * histogram[b, MATCHED]
            if total > best:
                best, run_first, run_last = total, start, b
        run_score = _score(histogram, run_first, run_last, bias)
        if run_score <= score:
            return first, last
        first, last, score = run_first, run_last, run_score


@kernel
def _how_far(
    histogram: Floats, b: int, step: int, sign: float, hits: float, divisor: float, least: float
) -> float:
    """Adds (`sign` 1) or drops (-1) bins from `b` on, until the score falls below `least`.

    Returns the value at which it does, or NaN if it never does.
    """
    spare = hits - least * divisor
    while 0 <= b < len(histogram):
        cost = sign * (least * histogram[b, MATCHED] - histogram[b, HITS])
        if cost > spare:
            near, far = histogram[b, LOWEST], histogram[b, HIGHEST]
            if step < 0:
                near, far = far, near
            # Rows are taken to be spread evenly over a bin, but for the two open-ended ones.
            part = spare / cost if 0 < b < len(histogram) - 1 else 0.0
            return float(near + (far / 2 - near / 2) * 2 * part) if part > 1e-6 else float(near)
        spare -= cost
        b += step
    return np.nan


@kernel
def best_categories(histogram: Floats, bias: float, intervals: Floats) -> float:
    """Writes the better of `IN (a few categories)` and `<> one category`, and returns its score."""
    all_hits, all_matched = _totals(histogram, 0, len(histogram) - 1)
    excluded, excluded_score = -1, 0.0
    for code in range(len(histogram)):
        score = (all_hits - histogram[code, HITS]) / (bias + all_matched - histogram[code, MATCHED])
        if histogram[code, MATCHED] > 0 and score > excluded_score:
            excluded, excluded_score = code, score

    hits = matched = listed_score = 0.0
    n_listed = 0
    while n_listed < MAX_INTERVALS:
        best, best_score = -1, listed_score * (1 + _LEAST_GAIN_OF_CATEGORY)
        for code in range(len(histogram)):
            if histogram[code, HITS] > 0:
                score = (hits + histogram[code, HITS]) / (bias + matched + histogram[code, MATCHED])
                if score > best_score:
                    best, best_score = code, score
        if best < 0:
            break
        hits, matched = hits + histogram[best, HITS], matched + histogram[best, MATCHED]
        histogram[best, HITS] = 0.0
        intervals[n_listed, 0] = intervals[n_listed, 1] = best
        n_listed, listed_score = n_listed + 1, best_score

    if excluded_score <= listed_score * (1 + (_LEAST_GAIN_OF_CATEGORY if n_listed < 3 else -1e-9)):
        return listed_score
    intervals[:] = np.nan
    intervals[0, 0], intervals[0, 1], intervals[1, 0], intervals[1, 1] = (
        -np.inf,
        excluded - 1,
        excluded + 1,
        np.inf,
    )
    return excluded_score
