"""Row weights, which count each row as that many copies of itself (frequency weights).

A `Column` and a `Space` carry their rows' weights, and hand them on in `take` and `keep`. Weights
lie on this machine, even where the rows do not. An empty array stands for 1 each: every slice of it
is empty too, so a pass over chunks or a kernel takes both kinds, and unweighted rows cost nothing.
"""

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.sampling import sample_rows
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import keep_rows, per_row

NO_WEIGHTS: Floats = np.empty(0)
_FEW_DRAWS = 300


def take_weights(weights: Floats, rows: Ints | Bools) -> Floats:
    return weights[rows] if len(weights) else weights


def keep_weights(weights: Floats, mask: Bools) -> Floats:
    return keep_rows(weights, mask) if len(weights) else weights


def or_ones(weights: Floats, n_rows: int) -> Floats:
    return weights if len(weights) else np.ones(n_rows)


def with_mean_of_one(weights: Floats) -> Floats:
    mean = weights.mean() if len(weights) else 1.0
    return per_row(lambda chunk: chunk / mean, weights)


def above_zero(weights: Floats) -> Floats:
    """With a 0 raised just enough that a cluster of such rows still has a mean."""
    if not len(weights) or weights.all():
        return weights
    least = 1e-30 * (float(weights.max()) or 1.0)
    return per_row(lambda chunk: np.maximum(chunk, least), weights)


def count_copies(weights: Floats) -> float:
    """The summed weights. Shares and other small fractions still count as all of their rows."""
    return max(float(weights.sum()), int(np.count_nonzero(weights)))


def effective_rows(weights: Floats) -> float:
    """How many unweighted rows would give as sure a mean (Kish 1965).

    Copies add no evidence. So a test of significance counts these, whatever the weights' unit.
    """
    return float(weights.sum() ** 2 / (weights @ weights))


def sample_copies(n_rows: int, weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Up to `size` of the copies, as ascending row numbers; all of them where there are no more."""
    if not len(weights):
        return sample_rows(n_rows, size, rng)
    return _systematic_sample(weights, min(size, round(count_copies(weights))), rng)


def sample_by_weight(weights: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Distinct rows in random order, from at most `size` draws, and how often each was drawn.

    There are no more draws than effective rows, so that most rows are drawn once, and a test that
    counts the distinct ones sees about the weighted density.
    """
    enough = max(round(effective_rows(weights)), min(int(np.count_nonzero(weights)), _FEW_DRAWS))
    rows, copies = np.unique(
        _systematic_sample(weights, min(size, enough), rng), return_counts=True
    )
    order = rng.permutation(len(rows))
    return rows[order], copies[order]


def _systematic_sample(weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """One draw from each of `size` equal stretches of the summed weights.

    Among many rows, each stretch has its own offset, or it could fall in step with their order.
    """
    offsets = rng.random(size if 2 * size < len(weights) else 1)
    return rows_at(weights, (np.arange(size) + offsets) * (weights.sum() / size))


@kernel
def rows_at(weights: Floats, positions: Floats) -> Ints:
    """The rows at ascending `positions` along the weights, laid end to end."""
    rows, n_found, last, end = np.empty(len(positions), np.int64), 0, 0, 0.0
    for row in range(len(weights)):
        end += weights[row]
        last = row if weights[row] > 0 else last
        while n_found < len(rows) and positions[n_found] < end:
            rows[n_found] = row
            n_found += 1
    rows[n_found:] = last  # the sum was rounded down
    return rows
