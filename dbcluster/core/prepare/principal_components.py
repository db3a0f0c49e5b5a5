"""Principal component analysis (Pearson 1901), for the option `reduce`."""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.geometry.axes import principal_axes
from dbcluster.core.prepare.steps import Project


def fit_components(rows: Floats, wanted: float, centred: bool) -> tuple[Project, float]:
    """The step onto `wanted` components, or enough for that share of the variance; and its share.

    Angles are measured from the origin, so for the cosine distance the rows are not `centred`.
    """
    mean = rows.mean(axis=0) if centred else np.zeros(rows.shape[1])
    rows = rows - mean
    is_wide = rows.shape[1] > len(rows)  # then the rows' own products make the smaller problem
    squares, axes = principal_axes(rows.T if is_wide else rows)
    shares = np.cumsum(squares) / squares.sum() if squares.any() else np.ones(1)
    count = int(wanted) if wanted >= 1 else 1 + int(np.searchsorted(shares, wanted))
    count = min(count, len(shares))
    axes = np.linalg.qr(rows.T @ axes[:, :count]).Q if is_wide else axes[:, :count]
    # An axis may point either way, so its largest element is made positive.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    axes[np.abs(axes) < 1e-100] = 0  # SQL would raise an underflow
    return Project(np.vstack([mean, axes.T])), float(shares[count - 1])
