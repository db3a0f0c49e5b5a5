"""Seeded generators."""

import numpy as np
import pytest

from dbcluster.core.data.sampling import generator


@pytest.mark.parametrize("seed", [(0,), (2**32 - 1,), (7, 1, 3)])
def test_a_generator_starts_as_numpys_does_each_time(seed):
    expected = np.random.default_rng(seed).random(5).tolist()
    assert [generator(*seed).random(5).tolist() for _ in range(2)] == [expected, expected]
