"""The directions in which centred points spread most."""

import numpy as np

from dbcluster.core.data.arrays import Floats

_POWER_STEPS = 4


def principal_axes(points: Floats) -> tuple[Floats, Floats]:
    """The sums of squares along the axes of centred points, largest first, and the axes."""
    squares, axes = np.linalg.eigh(points.T @ points)
    return np.maximum(squares[::-1], 0), axes[:, ::-1]


def leading_subspace(centred: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Orthonormal columns that nearly span the first `size` axes, in time linear in the width."""
    basis = rng.normal(size=(centred.shape[1], min(size, centred.shape[1])))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    return basis
