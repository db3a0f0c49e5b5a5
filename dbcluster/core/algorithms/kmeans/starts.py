"""Where a run on all rows starts from."""

import numpy as np

from dbcluster.core.algorithms.kmeans.partition import Partition
from dbcluster.core.algorithms.kmeans.rows import Rows, weighted_sample
from dbcluster.core.algorithms.kmeans.search import improve
from dbcluster.core.algorithms.kmeans.seeding import kmeans_plus_plus
from dbcluster.core.arrays import Floats, Ints, sample_rows
from dbcluster.core.progress import Progress, part

# From this many columns, the search makes its first and largest moves on few rows.
_WIDE = 200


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
    if n_rows <= 3 * size and init == "kmeans++":
        return Partition(rows, kmeans_plus_plus(rows, k, rng, progress))

    rough, rest = _rough_centres(rows, k, rng, part(progress, 0, 0.4)), part(progress, 0.4, 1)
    if n_rows <= 3 * size:
        return improve(rows, rough, rest)
    sample = weighted_sample(rows, size, rough, distinct, rng)
    if init == "kmeans++":
        return Partition(rows, kmeans_plus_plus(sample, k, rng, rest))
    return Partition(rows, improve(sample, rough, rest).centres)


def _rough_centres(rows: Rows, k: int, rng: np.random.Generator, progress: Progress) -> Floats:
    n_rows, n_columns = rows.points.shape
    few = rows.take(sample_rows(n_rows, max(2048, _cheap_size(k, n_columns) // 4), rng))
    centres = kmeans_plus_plus(few, k, rng, part(progress, 0, 0.3))
    size = max(2048, 100 * k)
    if n_columns < _WIDE or n_rows < 3 * size:
        return centres
    more = rows.take(sample_rows(n_rows, size, rng))
    if len(more.first_distinct(k)) < k:
        return centres
    return improve(more, centres, part(progress, 0.3, 1)).centres
