"""Inputs and plain references for the k-means tests."""

import numpy as np
from scipy.spatial.distance import cdist, pdist

from dbcluster.algorithms import KMEANS
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import EUCLIDEAN, Space
from tests.core.support import fit_with


def fit(points, k, start=None, metric=EUCLIDEAN, progress=silent, **options):
    return fit_with(KMEANS, Space(points, metric), k, start, progress, **options)


def line(values):
    return np.array(values, dtype=float)[:, None].copy()


def directions(points):
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def wss(points, clustering):
    return ((points - clustering.centres[clustering.labels]) ** 2).sum()


def nearest(points, centres):
    """By brute force, and the later centre on a tie."""
    return len(centres) - 1 - cdist(points, centres[::-1], "sqeuclidean").argmin(axis=1)


def assert_consistent(points, clustering, k):
    assert len(clustering.centres) == k
    assert np.bincount(clustering.labels, minlength=k).all()
    np.testing.assert_array_equal(clustering.labels, nearest(points, clustering.centres))


def plain_lloyd(points, centres, max_iter=300, tol=1e-4, stop="stable", spherical=False):
    """Labels, centres, a (WCV, BCV, moved) per iteration, and whether it converged."""
    labels, history = np.full(len(points), -1), []
    for _ in range(max_iter):
        before, labels = labels, nearest(points, centres)
        wcv, bcv = ((points - centres[labels]) ** 2).sum(), pdist(centres).sum()
        stalled = bool(history) and bcv / wcv <= history[-1][1] / history[-1][0]
        history.append((wcv, bcv, np.count_nonzero(labels != before)))
        if (labels == before).all() or (stop == "ratio" and stalled):
            return labels, centres, history, True
        means = np.array([points[labels == j].mean(axis=0) for j in range(len(centres))])
        old, centres = centres, directions(means) if spherical else means
        if ((centres - old) ** 2).sum() <= tol * points.var(axis=0).mean():
            return nearest(points, centres), centres, history, True
    return nearest(points, centres), centres, history, False
