"""Seeded generators, and uniform samples of rows."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from dbcluster.core.data.arrays import Ints


class _Seed(ISeedSequence):
    def __init__(self, *entropy: int) -> None:
        self._state = np.random.SeedSequence(entropy).generate_state(4, np.uint64)

    def generate_state(self, n_words: int, dtype: Any = np.uint64) -> Any:
        """The four words that PCG64 asks for."""
        return self._state


_seed: Any = lru_cache(maxsize=1024)(_Seed)


def generator(*seed: int) -> np.random.Generator:
    """As `default_rng(seed)`, which hashes the seed anew for each of a job's many groups."""
    return np.random.Generator(np.random.PCG64(_seed(*seed)))


def sample_rows(n_rows: int, size: int, rng: np.random.Generator) -> Ints:
    """Up to `size` distinct row numbers, ascending."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, size, replace=False, shuffle=False))


def shuffled_rows(n_rows: int, size: int, rng: np.random.Generator) -> Ints:
    """A sample of which every slice is a sample too."""
    return rng.permutation(sample_rows(n_rows, size, rng))
