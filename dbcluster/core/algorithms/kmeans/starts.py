"""The centres that a run on all rows starts from."""

import numpy as np

from dbcluster.core.algorithms.kmeans.rows import Rows, weighted_sample
from dbcluster.core.algorithms.kmeans.search import improve
from dbcluster.core.algorithms.kmeans.seeding import kmeans_plus_plus
from dbcluster.core.arrays import Floats, Ints, sample_rows
from dbcluster.core.progress import Progress, part


def sample_size(k: int, n_columns: int) -> int:
    """400 rows a cluster where a pass over them is cheap.

    With many columns and few rows a cluster, each row pulls its own centre close and stays put.
    """
    return max(4096, k * max(50, n_columns // 2), min(400 * k, 2**27 // (k * (n_columns + 8))))


def starting_centres(
    rows: Rows, init: str, distinct: Ints, rng: np.random.Generator, progress: Progress
) -> Floats:
    """As many centres as `distinct` has rows."""
    k, (n_rows, n_columns) = len(distinct), rows.points.shape
    if init == "random" or k == 1:
        return rows.points[rows.distinct(rng.permutation(n_rows), k)]
    size = sample_size(k, n_columns)
    if n_rows <= 3 * size and init == "kmeans++":
        return kmeans_plus_plus(rows, k, rng, progress)

    few = rows.take(sample_rows(n_rows, max(2048, size // 4), rng))
    centres = kmeans_plus_plus(few, k, rng, part(progress, 0, 0.2))
    if n_rows > 3 * size:
        rows = weighted_sample(rows, size, centres, distinct, rng)
    if init == "kmeans++":
        return kmeans_plus_plus(rows, k, rng, part(progress, 0.3, 1))
    return improve(rows, centres, part(progress, 0.3, 1))
