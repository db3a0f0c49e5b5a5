"""The centres that Lloyd's algorithm starts from.

They are drawn by greedy k-means++ (Arthur and Vassilvitskii, 2007), and by default improved by a
local search, which on wide rows follows passes of Hartigan's method. On a large input, all of these
run on samples. On a small one, the search begins at the best of many plain fits.
"""

import math

import numpy as np

from dbcluster.core.algorithms.kmeans.effort import WIDE_COLUMNS
from dbcluster.core.algorithms.kmeans.hartigan import hartigan_means
from dbcluster.core.algorithms.kmeans.lloyd import Partition
from dbcluster.core.algorithms.kmeans.local_search import improve
from dbcluster.core.algorithms.kmeans.nearest_centre import column_medians
from dbcluster.core.algorithms.kmeans.quick_kmeans import quick_kmeans
from dbcluster.core.algorithms.kmeans.weighted_rows import WeightedRows, weighted_sample
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.data.sampling import sample_rows
from dbcluster.runtime.jit import fast_kernel
from dbcluster.runtime.threads import map_ranges

# Hartigan's method pays from this many columns, or where a cluster has no more rows than columns.
_HARTIGAN_COLUMNS = 32
_HARTIGAN_WORK = 2**31  # rows x centres x columns, in a pass
_SEEDING_WORK = 2**30  # trials x centres x rows x columns; the search mends what fewer trials miss
_MORE_STARTS = 20  # divided by k
_CHEAP_WORK = 2**22  # rows x centres x columns, over all further starts
_MOST_PER_ROUND = 16
_SKETCH_COLUMNS = 48
# On a small input a search is mostly Python, and takes as long as many plain fits.
_PLAIN_WORK = 2**20  # rows x centres x columns, over all plain fits
_FEWEST_PLAIN_FITS, _PLAIN_FITS_PER_CENTRE = 4, 5


def sample_size(k: int, n_columns: int) -> int:
    """Rows to choose a start on."""
    return max(_cheap_size(k, n_columns), _wide_size(k, n_columns))


def _wide_size(k: int, n_columns: int) -> int:
    """Wide rows need more: in a small cluster each pulls the centre too close to ever leave."""
    return min(k * (n_columns // 2), 2**26 // n_columns)


def _cheap_size(k: int, n_columns: int) -> int:
    """50 rows per cluster, or up to 400 where a pass over them is cheap."""
    return max(4096, 50 * k, min(400 * k, 2**27 // (k * (n_columns + 8))))


def starting_partition(
    rows: WeightedRows, init: str, distinct: Ints, rng: np.random.Generator, progress: Progress
) -> Partition:
    """All rows, labelled by k initial centres. `distinct` holds k rows that are known to differ."""
    k, (n_rows, n_columns) = len(distinct), rows.points.shape
    if init == "random" or k == 1:
        drawn = rng.choice(n_rows, min(n_rows, 100 * k), replace=False)
        return Partition(rows, rows.points[rows.distinct(np.concatenate([drawn, distinct]), k)])
    size = sample_size(k, n_columns)
    if n_rows <= 3 * size:
        rows = rows.gathered()
    if n_rows <= 3 * size and init == "kmeans++":
        return Partition(rows, kmeans_plus_plus(rows, k, rng, progress))
    n_fits = min(_PLAIN_FITS_PER_CENTRE * k, _PLAIN_WORK // (n_rows * k * (n_columns + 8)))
    if n_fits >= _FEWEST_PLAIN_FITS and n_rows <= 3 * size and not _needs_hartigan(rows, k):
        return improve(rows, _best_plain_fit(rows, distinct, n_fits, rng), progress)

    rough, rest = _rough_centres(rows, k, rng, part(progress, 0, 0.4)), part(progress, 0.4, 1)
    if n_rows <= 3 * size:
        return _best_of_searches(rows, rough, rng, rest)
    sample = weighted_sample(rows, size, rough, distinct, rng)
    if init == "kmeans++":
        return Partition(rows, kmeans_plus_plus(sample, k, rng, rest))
    return Partition(rows, _best_of_searches(sample, rough, rng, rest).centres)


def _best_plain_fit(
    rows: WeightedRows, distinct: Ints, n_fits: int, rng: np.random.Generator
) -> Floats:
    k, origin = len(distinct), column_medians(rows.points)
    fit = quick_kmeans(rows.points - origin, k, n_fits, rng, rows.weights)
    return rows.as_centres(fit.centres + origin, rows.points[distinct])


def _needs_hartigan(rows: WeightedRows, k: int) -> bool:
    n_rows, n_columns = rows.points.shape
    return n_columns >= min(_HARTIGAN_COLUMNS, n_rows / k)


def _best_of_searches(
    rows: WeightedRows, rough: Floats, rng: np.random.Generator, progress: Progress
) -> Partition:
    """The local search from `rough`, and from more starts where k is too small for many swaps."""
    best = improve(rows, rough, progress)
    k, (n_rows, n_columns) = len(rough), rows.points.shape
    for _ in range(min(_MORE_STARTS // k, _CHEAP_WORK // (n_rows * k * (n_columns + 8)))):
        other = improve(rows, kmeans_plus_plus(rows, k, rng, silent), silent)
        best = other if other.wcv < best.wcv * (1 - 1e-9) else best
    return best


def _rough_centres(
    rows: WeightedRows, k: int, rng: np.random.Generator, progress: Progress
) -> Floats:
    """Centres from a small uniform sample, to guide the weighted sample and start the search."""
    n_rows, n_columns = rows.points.shape
    few = rows.take(sample_rows(n_rows, max(2048, _cheap_size(k, n_columns) // 4), rng))
    most_trials = max(2, _SEEDING_WORK // (k * len(few.points) * (n_columns + 8)))
    chosen = kmeans_plus_plus_rows(_sketch(few, rng), k, rng, part(progress, 0, 0.3), most_trials)
    centres = few.points[chosen]
    if not _needs_hartigan(rows, k):
        return centres
    size = max(2048, 100 * k, min(_wide_size(k, n_columns), _HARTIGAN_WORK // (k * n_columns)))
    more = rows if n_rows < 3 * size else rows.take(sample_rows(n_rows, size, rng))
    more = more.gathered()
    centres = more.as_centres(
        hartigan_means(more.points, centres, rng, part(progress, 0.3, 0.8)), centres
    )
    # On wide rows, the local search runs on this small sample first, where its moves are cheap.
    if n_columns < WIDE_COLUMNS or n_rows < 3 * size or len(more.distinct(range(size), k)) < k:
        return centres
    return improve(more, centres, part(progress, 0.8, 1)).centres


def _sketch(rows: WeightedRows, rng: np.random.Generator) -> WeightedRows:
    """A random projection of wide rows, which keeps their distances well enough to draw seeds."""
    n_columns = rows.points.shape[1]
    if n_columns <= 2 * _SKETCH_COLUMNS:
        return rows
    axes = rng.normal(size=(_SKETCH_COLUMNS, n_columns))
    return rows._replace(points=_products(axes, rows.points).T.copy())


def kmeans_plus_plus(
    rows: WeightedRows, k: int, rng: np.random.Generator, progress: Progress
) -> Floats:
    return rows.points[kmeans_plus_plus_rows(rows, k, rng, progress)]


def kmeans_plus_plus_rows(
    rows: WeightedRows,
    k: int,
    rng: np.random.Generator,
    progress: Progress,
    most_trials: float = math.inf,
) -> list[int]:
    """Each centre is the best of a few rows, drawn by squared distance to the centres so far."""
    weights = rows.every_weight()
    points = rows.points - column_medians(rows.points[:: len(weights) // 32 + 1])
    norms = np.einsum("ij,ij->i", points, points)
    errors = np.full(len(points), np.inf)
    chosen: list[int] = []
    while len(chosen) < k:
        # Once a new centre barely changes the odds, several are drawn from the same odds, so that
        # one matrix product serves them all.
        n_new = 1 + min(len(chosen) // 8, (k - len(chosen)) // 8, _MOST_PER_ROUND - 1)
        n_trials = int(min(2 + math.log(k), most_trials)) if chosen else 1
        odds = np.cumsum(weights * errors if chosen else weights)
        drawn = np.searchsorted(odds, rng.random(n_new * n_trials) * odds[-1])
        products = _products(points[drawn], points)
        for first in range(0, len(drawn), n_trials):
            trials = slice(first, first + n_trials)
            best = _add_best(products[trials], norms[drawn[trials]], norms, weights, errors)
            chosen.append(drawn[first + best])
        progress(len(chosen) / k)
    return chosen


def _products(trials: Floats, points: Floats) -> Floats:
    out = np.empty((len(trials), len(points)))

    def multiply(start: int, stop: int) -> None:
        np.matmul(trials, points[start:stop].T, out=out[:, start:stop])

    map_ranges(multiply, len(points), max(512, 2**23 // trials.size))
    return out


@fast_kernel
def _add_best(
    products: Floats, trial_norms: Floats, norms: Floats, weights: Floats, errors: Floats
) -> int:
    """Find the trial that leaves the least error, and lower `errors` to what it leaves."""
    best, least = 0, np.inf
    for trial in range(len(products)):
        total = 0.0
        for i in range(len(errors)):
            squared = norms[i] + trial_norms[trial] - 2 * products[trial, i]
            total += weights[i] * (squared if squared < errors[i] else errors[i])
        if total < least:
            best, least = trial, total
    for i in range(len(errors)):
        squared = norms[i] + trial_norms[best] - 2 * products[best, i]
        squared = squared if squared > 0 else 0.0
        errors[i] = squared if squared < errors[i] else errors[i]
    return best
