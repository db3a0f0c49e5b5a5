"""HDBSCAN beside the fastest peers."""

from collections.abc import Iterator

import fast_hdbscan
import lumbermark
import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Row, blobs, timed, timed_peer
from dbcluster.algorithms import HDBSCAN
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options

MIN_POINTS, MIN_SIZE = 10, 100


def rows() -> Iterator[Row]:
    warm_up = blobs(20_000, 2, 3, 20)
    _ours(warm_up), _fast_hdbscan(warm_up)
    yield _row("1M x 2, k 100, spread 20", blobs(1_000_000, 2, 100, 20), 100)
    yield _row("100k x 8, k 20, spread 3", blobs(100_000, 8, 20, 3), 20)


def _ours(points: np.ndarray) -> np.ndarray:
    options = Options(min_points=MIN_POINTS, min_cluster_size=MIN_SIZE)
    return HDBSCAN.begin(Problem(Space(points), options), silent)(0, silent).labels


def _fast_hdbscan(points: np.ndarray) -> np.ndarray:
    # Neither peer counts a row among its own neighbours.
    peer = fast_hdbscan.HDBSCAN(min_cluster_size=MIN_SIZE, min_samples=MIN_POINTS - 1)
    return peer.fit_predict(points)


def _lumbermark(points: np.ndarray, k: int) -> np.ndarray:
    """It builds a like tree, and cuts it into k parts."""
    return lumbermark.Lumbermark(k, M=MIN_POINTS - 1).fit_predict(points)


def _row(name: str, points: np.ndarray, k: int) -> Row:
    seconds, ours = timed(lambda: _ours(points))
    times = {"Lumbermark": timed_peer(lambda: _lumbermark(points, k))[0]}
    times["fast_hdbscan"], labels = timed_peer(lambda: _fast_hdbscan(points))
    faster, slower = sorted(times, key=times.get)
    quality = (
        f"ARI with fast_hdbscan {adjusted_rand_score(ours, labels):.4f}; "
        f"{slower} takes {times[slower]:.1f} s"
    )
    return Row(f"HDBSCAN, {name}", seconds, "2x", faster, times[faster], quality)
