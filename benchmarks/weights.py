"""Bounded sizes beside k-means-constrained, and row weights beside scikit-learn."""

from collections.abc import Iterator

import numpy as np
from k_means_constrained import KMeansConstrained
from sklearn.cluster import KMeans

from benchmarks.harness import Row, blobs, timed, timed_peer
from dbcluster.algorithms import KMEANS
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options


def rows() -> Iterator[Row]:
    _labels(Space(blobs(2_000, 2, 5, 3)), 4, [500, 500])
    yield _sizes("50k x 2, k 50, equal", blobs(50_000, 2, 50, 10), 50, 1000, 1000, "20x")
    yield _sizes("20k x 16, k 10, at least 1,800", blobs(20_000, 16, 14, 1), 10, 1800, None, "2x")
    yield _weights("1M x 16, k 32", blobs(1_000_000, 16, 32, 1.5), 32)


def _labels(space: Space, k: int, size: list[float | None] | None = None) -> np.ndarray:
    return KMEANS.begin(Problem(space, Options(size=size)), silent)(k, silent).labels


def _wss(points: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    sums = np.stack([np.bincount(labels, weights * column) for column in points.T], axis=1)
    means = sums / np.bincount(labels, weights)[:, None]
    return float(weights @ ((points - means[labels]) ** 2).sum(axis=1))


def _excess(points: np.ndarray, ours: np.ndarray, theirs: np.ndarray, weights: np.ndarray) -> float:
    return _wss(points, ours, weights) / _wss(points, theirs, weights) - 1


def _sizes(name: str, points: np.ndarray, k: int, fewest: int, most: int | None, speed: str) -> Row:
    seconds, ours = timed(lambda: _labels(Space(points), k, [fewest, most]))
    peer = KMeansConstrained(k, size_min=fewest, size_max=most, n_init=1, random_state=0)
    peer_seconds, theirs = timed_peer(lambda: peer.fit_predict(points))
    excess = _excess(points, ours, theirs, np.ones(len(points)))
    notes = f"WSS {excess:+.2%}; the peer makes one start, not its default ten"
    target = f"{speed}, WSS within 1%"
    return Row(
        f"size, {name}",
        seconds,
        target,
        "k-means-constrained",
        peer_seconds,
        notes,
        holds=excess <= 0.01,
    )


def _weights(name: str, points: np.ndarray, k: int) -> Row:
    weights = np.random.default_rng(0).lognormal(size=len(points))
    seconds, ours = timed(lambda: _labels(Space(points, weights=weights), k))
    peer = KMeans(k, random_state=0)
    peer_seconds, theirs = timed_peer(lambda: peer.fit_predict(points, sample_weight=weights))
    excess, target = _excess(points, ours, theirs, weights), "2x, WSS no higher"
    return Row(
        f"weighted k-means, {name}",
        seconds,
        target,
        "scikit-learn",
        peer_seconds,
        f"WSS {excess:+.2%}",
        holds=excess <= 0,
    )
