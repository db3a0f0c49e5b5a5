"""`min_points` and `eps` for a job that leaves them out."""

import math

import numpy as np

from dbcluster.core.algorithms.dbscan.core_rows import find_cores
from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.data.sampling import sample_rows
from dbcluster.core.geometry.duplicates import distinct_rows
from dbcluster.core.geometry.neighbours.kdtree import Index, build_index
from dbcluster.core.geometry.neighbours.nearest import kth_nearest
from dbcluster.core.geometry.space import HAVERSINE, PRECOMPUTED, Space

_SAMPLE_SIZE = 2000
_MAX_PILES = 50
_MANY_ROWS = 50_000
_MAX_DIMENSIONS_TO_WIDEN = 4
# On a line no chain can pass around a thin spot, so chance must leave none at all.
_LINE_FACTOR = 2.25
_STEADY = 0.95  # the share of the main clusters that must last
_STRETCH = 3  # the steps that they must last for


def default_min_points(space: Space) -> int:
    """Grows with the rows, so that chance makes no clusters."""
    dimensions = _dimensions(space)
    usual = min(max(2 * dimensions, 5), 20)
    above_chance_clumps = 2 * math.log(space.n_rows) - 3
    # Where the density fades slowly, a count must be steady or the rim breaks into crumbs.
    for_smooth_rims = math.sqrt(space.n_rows) / (3 * dimensions)
    return round(max(usual, above_chance_clumps, for_smooth_rims))


def estimate_eps(
    space: Space, index: Index, min_points: int, seed: int, progress: Progress
) -> float:
    """The knee of the curve of distances to the `min_points`th nearest row, widened if it helps."""
    rng = np.random.default_rng(seed)
    rows = sample_rows(space.n_rows, _SAMPLE_SIZE, rng)
    radii = _radii(space, index, rows, min_points, part(progress, 0, 0.2))
    if not radii.all():
        # Copies of a row say nothing of how far apart rows lie.
        distinct = distinct_rows(space, rng.random)
        sample = sample_rows(len(distinct), _SAMPLE_SIZE, rng)
        others = space.take(distinct)
        others_index = build_index(others)
        if len(distinct) <= _MAX_PILES and np.median(radii) == 0:
            return float(_radii(others, others_index, sample, 2).min()) / 2 or 1.0
        rows, radii = distinct[sample], _radii(others, others_index, sample, min_points)
    # Rows on a grid are equally far apart but for rounding, which must not part them.
    eps = _knee(radii) * (1 + 1e-6) or 1.0
    if _dimensions(space) == 1:
        eps *= _LINE_FACTOR
    if _dimensions(space) > _MAX_DIMENSIONS_TO_WIDEN or min_points > space.n_rows:
        return eps
    crowded = rows[radii <= min(eps, np.quantile(radii, 0.8))]
    return _widen(index, _ladder(eps, space), min_points, crowded, part(progress, 0.2, 1))


def _dimensions(space: Space) -> int:
    return 2 if space.metric in (HAVERSINE, PRECOMPUTED) else space.points.shape[1]


def _radii(
    space: Space, index: Index, rows: Ints, min_points: int, progress: Progress = silent
) -> Floats:
    """The eps at which each of `rows` becomes core."""
    k = min(max(min_points, 2), space.n_rows)
    return kth_nearest(index, space.points[rows], k, progress)[1]


def _knee(radii: Floats) -> float:
    """Where the sorted radii, less the widest hundredth, lie farthest below their chord."""
    curve = np.sort(radii)[: len(radii) - len(radii) // 100]
    return float(curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)])


def _ladder(eps: float, space: Space) -> Floats:
    """Radii from `eps` up, by equal factors of volume. With many rows, longer steps will do."""
    factor, n_steps = (1.5, 8) if space.n_rows < _MANY_ROWS else (2.25, 6)
    return eps * factor ** (np.arange(n_steps) / _dimensions(space))


def _widen(
    index: Index, ladder: Floats, min_points: int, crowded: Ints, progress: Progress
) -> float:
    """The eps with the fewest clusters on the first stretch where the main ones stay apart.

    In few dimensions the knee alone breaks thin clusters at chance rdists, and makes
    crumbs of the rims of round ones. The main clusters are those of the `crowded` rows.
    """
    counts: list[int] = []
    mains: list[float] = []
    start = 0
    for step, eps in enumerate(ladder):
        share = part(progress, step / len(ladder), (step + 1) / len(ladder))
        labels = find_cores(index, eps, min_points, share).labels
        main = _effective_count(labels[crowded])
        if mains and main < _STEADY * mains[start]:
            if step - start >= _STRETCH or _STEADY * main < 1:
                break
            start = step
        counts.append(int(labels.max()) + 1)
        mains.append(main)
    if len(counts) - start >= _STRETCH:
        fewest = np.flatnonzero(np.array(counts[start:]) == min(counts[start:]))
        return float(ladder[start + fewest[(len(fewest) - 1) // 2]])
    # Clusters merge at every step, so give up main ones only to be rid of many more crumbs.
    return float(ladder[np.argmin(np.array(counts) / np.array(mains) ** 3)])


def _effective_count(labels: Labels) -> float:
    """How many clusters of one size would make two rows as likely to share one."""
    return len(labels) ** 2 / float((np.bincount(labels - NOISE) ** 2).sum())
