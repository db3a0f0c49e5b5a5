"""Finds the rows that repeat others."""

from collections.abc import Callable

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.geometry.space import PRECOMPUTED, Space


def first_copies(points: Floats) -> Ints:
    """For each row, the first row that equals it. One with a missing value equals no other."""
    as_bytes = points.view(np.dtype((np.void, points.shape[1] * points.itemsize))).ravel()
    _, firsts, groups = np.unique(as_bytes, return_index=True, return_inverse=True)
    return np.where(np.isnan(points).any(axis=1), np.arange(len(points)), firsts[groups])


def distinct_rows(space: Space, draw: Callable[..., Floats]) -> Ints:
    """The first row of each set of copies, told apart by a projection on weights from `draw`.

    Far quicker than `first_copies`, but rows that differ only by a rounding may pass for copies.
    """
    is_given = space.metric == PRECOMPUTED
    values = space.table if is_given else np.nan_to_num(space.points, nan=-1.0)
    keys = np.einsum("ij,j->i", values, draw(size=values.shape[1]))
    if is_given:
        keys = keys[space.points[:, 0].astype(int)]
    return np.sort(np.unique(keys, return_index=True)[1])
