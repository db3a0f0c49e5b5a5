"""Where a run on all rows starts from."""

import numpy as np

from dbcluster.core.algorithms.kmeans.partition import Partition
from dbcluster.core.algorithms.kmeans.rows import Rows, weighted_sample
from dbcluster.core.algorithms.kmeans.search import improve
from dbcluster.core.algorithms.kmeans.seeding import kmeans_plus_plus
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.data.sampling import sample_rows
from dbcluster.runtime.rowwise import gathered

# From this many columns, the search makes its first and largest moves on few rows.
_WIDE = 200
_MORE_STARTS = 20  # divided by k
_CHEAP_WORK = 2**22


def sample_size(k: int, n_columns: int) -> int:
    """With many columns and few rows a cluster, each row pulls its own centre close and stays."""
    return max(_cheap_size(k, n_columns), min(k * (n_columns // 2), 2**26 // n_columns))


def _cheap_size(k: int, n_columns: int) -> int:
    """From 50 rows a cluster to 400, where a pass over them is cheap."""
    return max(4096, 50 * k, min(400 * k, 2**27 // (k * (n_columns + 8))))


def starting_partition(
    rows: Rows, init: str, distinct: Ints, rng: np.random.Generator, progress: Progress
) -> Partition:
    """All rows, among as many centres as `distinct` has rows."""
    k, (n_rows, n_columns) = len(distinct), rows.points.shape
    if init == "random" or k == 1:
        drawn = rng.choice(n_rows, min(n_rows, 100 * k), replace=False)
        return Partition(rows, rows.points[rows.distinct(np.concatenate([drawn, distinct]), k)])
    size = sample_size(k, n_columns)
    if n_rows <= 3 * size:
        rows = rows._replace(points=gathered(rows.points))
    if n_rows <= 3 * size and init == "kmeans++":
        return Partition(rows, kmeans_plus_plus(rows, k, rng, progress))

    rough, rest = _rough_centres(rows, k, rng, part(progress, 0, 0.4)), part(progress, 0.4, 1)
    if n_rows <= 3 * size:
        return _searched(rows, rough, rng, rest)
    sample = weighted_sample(rows, size, rough, distinct, rng)
    if init == "kmeans++":
        return Partition(rows, kmeans_plus_plus(sample, k, rng, rest))
    return Partition(rows, _searched(sample, rough, rng, rest).centres)


def _searched(rows: Rows, rough: Floats, rng: np.random.Generator, progress: Progress) -> Partition:
    """With few centres there are few swaps to try, but further starts are cheap."""
    best = improve(rows, rough, progress)
    k, (n_rows, n_columns) = len(rough), rows.points.shape
    for _ in range(min(_MORE_STARTS // k, _CHEAP_WORK // (n_rows * k * (n_columns + 8)))):
        other = improve(rows, kmeans_plus_plus(rows, k, rng, silent), silent)
        best = other if other.wcv < best.wcv * (1 - 1e-9) else best
    return best


def _rough_centres(rows: Rows, k: int, rng: np.random.Generator, progress: Progress) -> Floats:
    n_rows, n_columns = rows.points.shape
    few = rows.take(sample_rows(n_rows, max(2048, _cheap_size(k, n_columns) // 4), rng))
    centres = kmeans_plus_plus(few, k, rng, part(progress, 0, 0.3))
    size = max(2048, 100 * k)
    if n_columns < _WIDE or n_rows < 3 * size:
        return centres
    more = rows.take(sample_rows(n_rows, size, rng))
    if len(more.distinct(range(size), k)) < k:
        return centres
    return improve(more, centres, part(progress, 0.3, 1)).centres
