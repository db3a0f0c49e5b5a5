"""Uniform samples of rows."""

import numpy as np

from dbcluster.core.data.arrays import Ints


def sample_rows(n_rows: int, size: int, rng: np.random.Generator | int) -> Ints:
    """Up to `size` distinct row numbers, ascending. A seed spares few rows making a generator."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(rng).choice(n_rows, size, replace=False, shuffle=False))


def shuffled_rows(n_rows: int, size: int, rng: np.random.Generator) -> Ints:
    """A sample of which every slice is a sample too."""
    return rng.permutation(sample_rows(n_rows, size, rng))
