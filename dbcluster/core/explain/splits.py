"""The best term on one column, from a tally of the rows that pass the rule's other terms.

A rule's score is hits / (bias + matched). With the cluster's size for `bias` that is half the
F1 score, and a larger bias favours coverage over precision.
"""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.explain.terms import MAX_SPANS
from dbcluster.runtime.jit import inline, kernel

# The fields of a tally, which has a row per bin of values or per category.
HITS, MATCHED, LOWEST, HIGHEST = range(4)

_WORTH_A_BOUND = 0.005  # share of the score
_WORTH_A_VALUE = 0.02
_ROUNDING_COST = 0.04  # share of the rule's errors that a round threshold may add


@kernel
def best_range(tally: Floats, bias: float, spans: Floats, leeway: Floats) -> float:
    """Writes the span and, for each end, two values between which it may move."""
    first, last = _best_run(tally, bias)
    score = _score(tally, first, last, bias)
    end = len(tally) - 1
    if _score(tally, 0, last, bias) >= score * (1 - _WORTH_A_BOUND):
        first = 0
    if _score(tally, first, end, bias) >= score * (1 - _WORTH_A_BOUND):
        last = end
    hits, matched = _totals(tally, first, last)
    score = hits / (bias + matched)
    least = score * (1 - min(_WORTH_A_BOUND, _ROUNDING_COST * (1 - 2 * score))) - 1e-12

    for side in range(2):
        edge, outward = (last, 1) if side else (first, -1)
        outer = _first_needed(tally, edge + outward, outward, 1.0, hits, bias + matched, least)
        inner = _first_needed(tally, edge, -outward, -1.0, hits, bias + matched, least)
        if outer < 0 or inner < 0:
            spans[0, side] = outward * np.inf
            continue
        below, above = (inner, outer) if side else (outer, inner)
        leeway[side, 0], leeway[side, 1] = tally[below, HIGHEST], tally[above, LOWEST]
        spans[0, side] = leeway[side, 0] / 2 + leeway[side, 1] / 2
    return 0.0 if spans[0, 0] == -np.inf and spans[0, 1] == np.inf else score


@inline
def _totals(tally: Floats, first: int, last: int) -> tuple[float, float]:
    hits = matched = 0.0
    for b in range(first, last + 1):
        hits += tally[b, HITS]
        matched += tally[b, MATCHED]
    return hits, matched


@kernel
def _score(tally: Floats, first: int, last: int, bias: float) -> float:
    hits, matched = _totals(tally, first, last)
    return hits / (bias + matched)


@kernel
def _best_run(tally: Floats, bias: float) -> tuple[int, int]:
    """Dinkelbach's method: the run with most hits - score x matched beats the score, if any can."""
    first, last = 0, len(tally) - 1
    score = _score(tally, first, last, bias)
    while True:
        best = total = 0.0
        start, run_first, run_last = 0, first, last
        for b in range(len(tally)):
            if total <= 0:
                total, start = 0.0, b
            total += tally[b, HITS] - score * tally[b, MATCHED]
            if total > best:
                best, run_first, run_last = total, start, b
        run_score = _score(tally, run_first, run_last, bias)
        if run_score <= score:
            return first, last
        first, last, score = run_first, run_last, run_score


@kernel
def _first_needed(
    tally: Floats, b: int, step: int, sign: float, hits: float, divisor: float, least: float
) -> int:
    """Adds or drops bins from `b` on, and gives the first that costs too much, or -1."""
    while 0 <= b < len(tally):
        hits += sign * tally[b, HITS]
        divisor += sign * tally[b, MATCHED]
        if hits < least * divisor:
            return b
        b += step
    return -1


@kernel
def best_categories(tally: Floats, bias: float, spans: Floats) -> float:
    """Writes a short list of categories, or the two sides of a single barred one."""
    all_hits, all_matched = _totals(tally, 0, len(tally) - 1)
    barred, barred_score = -1, 0.0
    for code in range(len(tally)):
        score = (all_hits - tally[code, HITS]) / (bias + all_matched - tally[code, MATCHED])
        if tally[code, MATCHED] > 0 and score > barred_score:
            barred, barred_score = code, score

    hits = matched = listed_score = 0.0
    n_listed = 0
    while n_listed < MAX_SPANS:
        best, best_score = -1, listed_score * (1 + _WORTH_A_VALUE)
        for code in range(len(tally)):
            if tally[code, HITS] > 0:
                score = (hits + tally[code, HITS]) / (bias + matched + tally[code, MATCHED])
                if score > best_score:
                    best, best_score = code, score
        if best < 0:
            break
        hits, matched = hits + tally[best, HITS], matched + tally[best, MATCHED]
        tally[best, HITS] = 0.0
        spans[n_listed, 0] = spans[n_listed, 1] = best
        n_listed, listed_score = n_listed + 1, best_score

    if barred_score <= listed_score * (1 + (_WORTH_A_VALUE if n_listed < 3 else -1e-9)):
        return listed_score
    spans[:] = np.nan
    spans[0, 0], spans[0, 1], spans[1, 0], spans[1, 1] = -np.inf, barred - 1, barred + 1, np.inf
    return barred_score
