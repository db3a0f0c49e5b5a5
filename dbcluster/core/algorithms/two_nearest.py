"""The nearest and second-nearest, from an array of distances."""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.runtime.jit import kernel


@kernel
def two_nearest(distances: Floats) -> tuple[int, int, float, float]:
    """Both indices, then both distances. The later wins a tie; a lone value's second is -1."""
    first = second = -1
    least = next_least = np.inf
    for j in range(len(distances)):
        if distances[j] <= next_least:
            if distances[j] <= least:
                second, next_least, first, least = first, least, j, distances[j]
            else:
                second, next_least = j, distances[j]
    return first, second, least, next_least
