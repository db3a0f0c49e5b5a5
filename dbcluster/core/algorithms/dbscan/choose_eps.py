"""`min_points` and `eps` for a job that leaves them out.

`eps` starts at the knee of the k-distance plot, as Ester et al. (1996) have the user do by eye.
In few dimensions, trial fits then widen it past chance breaks, or narrow it where it joins peaks.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.dbscan.core_rows import find_cores
from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.data.sampling import sample_rows
from dbcluster.core.data.weights import NO_WEIGHTS, sample_by_weight
from dbcluster.core.geometry.duplicates import distinct_rows
from dbcluster.core.geometry.neighbours.kdtree import Index, build_index
from dbcluster.core.geometry.neighbours.nearest import k_nearest_rows, kth_nearest
from dbcluster.core.geometry.resolution import across_grid
from dbcluster.core.geometry.space import HAVERSINE, PRECOMPUTED, Space

_SAMPLE_SIZE = 2000
_MAX_PILES = 50
_MOST_NEIGHBOURS = 1000  # whose weights are added up for one row
_MANY_ROWS = 50_000
_MAX_DIMENSIONS_TO_TRY = 4
# On a line no chain can pass around a thin spot, so chance must leave none at all.
_LINE_FACTOR = 2.25
_STEADY = 0.95  # the share of the main clusters that must last
_STRETCH = 3  # the steps that they must last for
_PEAK_DEVIATIONS = 4  # the log of a density from m rows has a deviation of 1 / sqrt(m)
_MOST_PEAKS = 0.8


class _Trial(NamedTuple):
    """What one eps gives."""

    eps: float
    n_clusters: int
    n_main: float  # the effective number of clusters among the rows in crowded parts
    n_peaks: int  # the clusters that hold rows far denser than most


_Trier = Callable[[float, Progress], _Trial]


def default_min_points(space: Space) -> int:
    """Grows with the rows, so that chance makes no clusters."""
    dimensions = _dimensions(space)
    usual = min(max(2 * dimensions, 5), 20)
    above_chance_clumps = 2 * math.log(space.n_rows) - 3
    # Where the density fades slowly, a count must be steady or the rim breaks into bits.
    for_smooth_rims = math.sqrt(space.n_rows) / (3 * dimensions)
    return round(max(usual, above_chance_clumps, for_smooth_rims))


def estimate_eps(
    space: Space, index: Index, min_points: float, seed: int, progress: Progress
) -> float:
    """The knee of the distances to the `min_points`th nearest row, then the best radius near it."""
    rng = np.random.default_rng(seed)
    if space.is_weighted:
        rows = np.repeat(*sample_by_weight(space.weights, _SAMPLE_SIZE, rng))
    else:
        rows = sample_rows(space.n_rows, _SAMPLE_SIZE, rng)
    radii = _radii(space, index, rows, min_points, part(progress, 0, 0.2))
    if not radii.all():
        # Copies of a row say nothing of how far apart rows lie.
        distinct = distinct_rows(space, rng.random)
        sample = sample_rows(len(distinct), _SAMPLE_SIZE, rng)
        others = space.take(distinct)
        others_index = build_index(others)
        if len(distinct) <= _MAX_PILES and np.median(radii) == 0:
            others = others._replace(weights=NO_WEIGHTS)
            return float(_radii(others, others_index, sample, 2).min()) / 2 or 1.0
        rows, radii = distinct[sample], _radii(others, others_index, sample, min_points)
    # Rows on a grid are equally far apart but for rounding, which must not part them.
    knee = _knee(radii) * (1 + 1e-6) or 1.0
    if _dimensions(space) == 1:
        knee *= _LINE_FACTOR
    least = across_grid(space, float(np.median(radii)))
    knee = max(knee, least)
    if _dimensions(space) > _MAX_DIMENSIONS_TO_TRY or min_points > space.total_weight:
        return knee

    crowded_rows = rows[radii <= min(knee, np.quantile(radii, 0.8))]
    peak_rows = rows[radii * _peak_contrast(space, min_points) <= np.median(radii)]

    def trial(eps: float, progress: Progress) -> _Trial:
        labels = find_cores(index, eps, min_points, space.weights, progress).labels
        n_main, n_peaks = _effective_count(labels[crowded_rows]), len(set(labels[peak_rows]))
        return _Trial(float(eps), int(labels.max()) + 1, n_main, n_peaks)

    factor, n_steps = (1.5, 8) if space.n_rows < _MANY_ROWS else (2.25, 6)  # of the volume
    step = factor ** (1 / _dimensions(space))
    widened = _widen(trial, knee * step ** np.arange(n_steps), part(progress, 0.2, 0.8))
    if len(peak_rows) < 2 or _dimensions(space) == 1:
        return widened.eps
    ladder = least * step ** np.arange(n_steps)
    return _part_peaks(trial, widened, ladder[ladder < widened.eps], part(progress, 0.8, 1))


def without_chance_clumps(
    space: Space, index: Index, eps: float, min_points: float
) -> tuple[float, float]:
    """`eps` and `min_points`, raised together until no tiny cluster lies beside a larger one.

    On a line, chance makes such clumps wherever a valley is about as dense as a core row needs.
    Counting more rows in a wider radius asks for much the same density, and is steadier.
    """
    if _dimensions(space) > 1:
        return eps, min_points
    n_real, fewest = _count_clusters(space, index, eps, min_points)
    best = eps, min_points
    for step in range(1, 11):
        if not fewest:
            break
        more = min_points * 1.5**step
        tried = eps * 1.4**step, more if space.is_weighted else round(more)
        n_kept, n_clumps = _count_clusters(space, index, *tried)
        if n_kept >= n_real and n_clumps < fewest:
            best, fewest = tried, n_clumps
    return best


def _count_clusters(space: Space, index: Index, eps: float, min_points: float) -> tuple[int, int]:
    """The real ones, and the clumps: tiny ones that a wider radius joins to one that is not."""
    labels = find_cores(index, eps, min_points, space.weights, silent).labels
    numbers, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    firsts, sizes = firsts[numbers != NOISE], sizes[numbers != NOISE]
    is_clump = sizes < min(10 * _in_rows(space, min_points), sizes.max(initial=0) / 10)
    if is_clump.any():
        wider = find_cores(index, _LINE_FACTOR * eps, min_points, space.weights, silent).labels
        is_clump &= np.isin(wider[firsts], wider[firsts[~is_clump]])
    return int(np.count_nonzero(~is_clump)), int(np.count_nonzero(is_clump))


def _dimensions(space: Space) -> int:
    return 2 if space.metric in (HAVERSINE, PRECOMPUTED) else space.points.shape[1]


def _radii(
    space: Space, index: Index, rows: Ints, min_points: float, progress: Progress = silent
) -> Floats:
    """The eps at which each of `rows` becomes core."""
    k = min(_in_rows(space, min_points), space.n_rows)
    if not space.is_weighted or k > _MOST_NEIGHBOURS:
        return kth_nearest(index, space.points[rows], k, progress)[1]
    n_nearest = min(8 * k, _MOST_NEIGHBOURS, space.n_rows)
    nearest, distances = k_nearest_rows(index, space.points[rows], n_nearest)
    order = np.argsort(distances)
    gathered = space.weights[np.take_along_axis(nearest, order, 1)].cumsum(axis=1)
    # A heavy row is core by itself, which tells nothing of how far apart the rows around it lie.
    ranks = np.minimum(np.maximum((gathered < min_points).sum(axis=1), k // 2), n_nearest - 1)
    return np.take_along_axis(distances, order, 1)[np.arange(len(rows)), ranks]


def _in_rows(space: Space, min_points: float) -> int:
    """How many rows of the mean weight it takes, and two at least."""
    return max(2, round(min_points * space.n_rows / space.total_weight))


def _knee(radii: Floats) -> float:
    """Where the upper half of the sorted radii lies farthest below their chord.

    The widest hundredth is left out. A bend in the lower half only ends the densest cluster.
    """
    curve = np.sort(radii)[: len(radii) - len(radii) // 100]
    depths = np.linspace(curve[0], curve[-1], len(curve)) - curve
    half = len(curve) // 2
    return float(curve[half + np.argmax(depths[half:])])


def _widen(trial: _Trier, ladder: Floats, progress: Progress) -> _Trial:
    """The fewest clusters on the first stretch where the main ones stay apart.

    In few dimensions the knee alone breaks thin clusters where they happen to be sparse, and
    makes tiny clusters on the rims of round ones.
    """
    trials: list[_Trial] = []
    start = 0
    for step, eps in enumerate(ladder):
        tried = trial(eps, part(progress, step / len(ladder), (step + 1) / len(ladder)))
        if trials and tried.n_main < _STEADY * trials[start].n_main:
            if step - start >= _STRETCH or _STEADY * tried.n_main < 1:
                break
            start = step
        trials.append(tried)
    stretch = trials[start:]
    if len(stretch) >= _STRETCH:
        least = min(each.n_clusters for each in stretch)
        fewest = [each for each in stretch if each.n_clusters == least]
        return fewest[(len(fewest) - 1) // 2]
    # Clusters merge at every step, so give up main ones only to be rid of many more tiny ones.
    return min(trials, key=lambda each: each.n_clusters / each.n_main**3)


def _peak_contrast(space: Space, min_points: float) -> float:
    """How many times nearer than usual a row's neighbours must be for it to lie on a peak."""
    by_chance = math.exp(
        _PEAK_DEVIATIONS
        / math.sqrt(min_points * space.n_rows / space.total_weight)
        / _dimensions(space)
    )
    return max(by_chance, 2.0)


def _part_peaks(trial: _Trier, widened: _Trial, ladder: Floats, progress: Progress) -> float:
    """The widest eps that keeps most of the peaks apart that the ladder's first step does.

    Cities rise from a countryside of towns, so a radius that takes in most towns joins them all.
    """
    enough, best = 0.0, widened.eps
    for step, eps in enumerate(ladder):
        tried = trial(eps, part(progress, step / len(ladder), (step + 1) / len(ladder)))
        enough = enough or _MOST_PEAKS * tried.n_peaks
        if widened.n_peaks >= enough or tried.n_peaks < enough:
            break
        best = tried.eps
    return best


def _effective_count(labels: Labels) -> float:
    """How many clusters of one size would make two rows as likely to share one."""
    return len(labels) ** 2 / float((np.bincount(labels - NOISE) ** 2).sum())
