"""The rows nearest to and farthest from each cluster's centre."""

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.runtime.jit import kernel

_PER_CLUSTER = 5


def find_exemplars(labels: Labels, distances: Floats, k: int) -> dict[str, Ints]:
    """For each kind, the rows by label and rank; -1 where a cluster has too few."""
    return {
        "typical": _least(labels, distances, 1.0, k),
        "outlying": _least(labels, distances, -1.0, k),
    }


@kernel
def _least(labels: Labels, distances: Floats, sign: float, k: int) -> Ints:
    rows = np.full((k, _PER_CLUSTER), -1, np.int64)
    least = np.full((k, _PER_CLUSTER), np.inf)
    for row in range(len(labels)):
        label, value, rank = labels[row], sign * distances[row], _PER_CLUSTER - 1
        if label < 0 or not value < least[label, rank]:
            continue
        while rank > 0 and value < least[label, rank - 1]:
            least[label, rank], rows[label, rank] = least[label, rank - 1], rows[label, rank - 1]
            rank -= 1
        least[label, rank], rows[label, rank] = value, row
    return rows
