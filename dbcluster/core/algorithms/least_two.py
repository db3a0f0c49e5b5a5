"""The nearest and second-nearest in a line of distances."""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.runtime.jit import kernel


@kernel
def least_two(line: Floats) -> tuple[int, int, float, float]:
    """Both places, then both values. The later wins a tie, and a lone value has no second (-1)."""
    first = second = -1
    least = next_least = np.inf
    for j in range(len(line)):
        if line[j] <= next_least:
            if line[j] <= least:
                second, next_least, first, least = first, least, j, line[j]
            else:
                second, next_least = j, line[j]
    return first, second, least, next_least
