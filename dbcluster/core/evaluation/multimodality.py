"""Looks for thinly populated stretches between clusters.

Uniform and Gaussian data have one peak along any line, within any convex region. Lines and
regions come from some rows and are tried on others, as any algorithm can
part the rows that it has seen.
"""

import itertools

import numpy as np

from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.evaluation.sums_of_squares import means_from

_MOST_TRIED = 2000
_MOST_PRODUCTS = 3e8
_LARGEST_CLUSTERS = 8
_BINS = 48
_WIDTHS = (1, 2, 4, 7, 11)
_DEPTH = 0.8  # a valley holds less than this share of the lower peak,
_STANDARD_ERRORS = 3.7  # by this many standard errors


def is_multimodal(points: Floats, labels: Labels, rows: Ints) -> bool:
    """Looks only at `rows`, which come in random order."""
    n_tried = min(len(rows) // 2, _MOST_TRIED)
    guides = np.full(len(labels), NOISE, dtype=np.int32)
    guides[rows[n_tried:]] = labels[rows[n_tried:]]
    if guides.max() < 1:
        return False
    origin = points[rows[0]]
    means, sizes = means_from(origin, points, guides, int(guides.max()) + 1)
    centres = means[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    if len(centres) < 2:
        return False
    tried = points[rows[:n_tried]] - origin
    along = centres[:_LARGEST_CLUSTERS] @ tried.T
    lines = [first - second for first, second in itertools.combinations(along, 2)]
    lines.append(_margins(tried[: max(300, int(_MOST_PRODUCTS / centres.size))], centres))
    return any(map(_has_dip, lines))


def _margins(points: Floats, centres: Floats) -> Floats:
    """Where each point lies between its two nearest centres: -1 at the earlier, 1 at the later."""
    scores = (centres**2).sum(axis=1) - 2 * points @ centres.T
    earlier, later = np.sort(np.argpartition(scores, 1, axis=1)[:, :2], axis=1).T
    rows = np.arange(len(points))
    spans = ((centres[earlier] - centres[later]) ** 2).sum(axis=1)
    margins = (scores[rows, earlier] - scores[rows, later]) / np.where(spans > 0, spans, np.inf)
    within: Floats = margins[np.abs(margins) < 3]
    return within


def _has_dip(values: Floats) -> bool:
    """Whether some window holds clearly fewer values than one as wide on each side of it."""
    if len(values) < 2:
        return False
    values = np.sort(values)
    strays = len(values) // 250
    below = np.searchsorted(values, np.linspace(values[strays], values[-1 - strays], _BINS + 1))
    below[-1] = len(values) - strays
    for width in _WIDTHS:
        counts = below[width:] - below[:-width]
        left = np.maximum.accumulate(counts)[: -2 * width]
        right = np.maximum.accumulate(counts[::-1])[::-1][2 * width :]
        # The root of a count has a variance of 1/4.
        drop = np.sqrt(_DEPTH * np.minimum(left, right)) - np.sqrt(counts[width:-width] + 0.25)
        if drop.max() * np.sqrt(2) > _STANDARD_ERRORS:
            return True
    return False
