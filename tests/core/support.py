"""Inputs and probes that tests of several subjects share."""

import tracemalloc

import numpy as np
from scipy.spatial.distance import pdist, squareform

from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import EUCLIDEAN, METRICS, Space, distance, given_distances
from dbcluster.options import Options
from dbcluster.runtime import threads


def as_space(rows, metric=EUCLIDEAN):
    """From points, or from numbers on a line. A space stays as it is."""
    if isinstance(rows, Space):
        return rows
    return Space(np.array(rows, dtype=float).reshape(len(rows), -1), metric)


def fit_with(algorithm, rows, k, start=None, progress=silent, **options):
    problem = Problem(
        as_space(rows), Options(**options), None if start is None else np.array(start)
    )
    return algorithm.begin(problem, silent)(k, progress)


def planted(n_rows, n_columns, k, spread, seed=0):
    """Points, and the cluster that each was drawn from."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n_rows) % k
    centres = rng.normal(0, spread, (k, n_columns))
    return centres[truth] + rng.normal(size=(n_rows, n_columns)), truth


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


def with_threads(count, work):
    before = threads.thread_count()
    threads.set_thread_count(count)
    try:
        return work()
    finally:
        threads.set_thread_count(before)
