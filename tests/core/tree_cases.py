"""Inputs that the agglomerative and divisive tests share."""

import tracemalloc

import numpy as np
from scipy.spatial.distance import pdist, squareform

from dbcluster.core.space import METRICS, Space, distance, given_distances


def line(*values):
    return Space(np.array(values, float)[:, None].copy())


def random_space(name, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_rows, 3 if name == "haversine" else 5))
    if name == "precomputed":
        return given_distances(squareform(rng.random(len(pdist(points)))))
    if name == "gower":
        points[:, 4] = rng.integers(3, size=n_rows)
        points[:, 1:][rng.random((n_rows, 4)) < 0.1] = np.nan
        return Space(points, METRICS[name], np.array([[1, 2, 1, 1, 1], [0, 0, 0, 0, 1.0]]))
    if name in ("cosine", "haversine"):
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Space(points, METRICS[name])


def distance_matrix(space):
    return squareform(pdist(space.points, lambda a, b: distance(space.metric, space.table, a, b)))


def peak_bytes(work):
    work()  # compiling takes memory too
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def as_lists(tree):
    return [field.tolist() for field in (tree.left, tree.right, tree.heights, tree.sizes)]
