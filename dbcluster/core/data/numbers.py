"""Quick facts about a run of numbers, which other kernels can use too."""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.runtime.jit import kernel


@kernel
def known_range(values: Floats) -> tuple[float, float]:
    """The least and the greatest that is not NaN. Of none, they are infinity and its negative."""
    low, high = np.inf, -np.inf
    for j in range(len(values)):
        low = values[j] if values[j] < low else low
        high = values[j] if values[j] > high else high
    return low, high


@kernel
def are_whole(values: Floats) -> bool:
    for value in values:  # noqa: SIM110  (numba compiles no generator expression)
        if value != np.floor(value):
            return False
    return True
