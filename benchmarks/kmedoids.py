"""k-medoids beside the kmedoids package's FasterPAM."""

from collections.abc import Iterator

import kmedoids
import numpy as np
from sklearn.metrics import pairwise_distances

from benchmarks.harness import Row, blobs, timed, timed_peer
from dbcluster.algorithms import KMEDOIDS
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import GOWER, Space


def _cost(space: Space, k: int) -> float:
    return KMEDOIDS.begin(Problem(space), silent)(k, silent).measures[0].value


def _mixed_table(n_rows: int) -> Space:
    """Seven numbers from 0 to 1, and three categories."""
    points = blobs(n_rows, 10, 8, spread=2)
    points[:, :7] = (points[:, :7] - points[:, :7].min(axis=0)) / np.ptp(points[:, :7], axis=0)
    points[:, 7:] = np.floor(points[:, 7:] / 2) % 5
    return Space(points, GOWER, np.array([np.ones(10), np.arange(10) >= 7]))


def rows() -> Iterator[Row]:
    points = blobs(10_000, 8, 10, spread=2)
    _cost(Space(points), 10)  # loads the kernels
    seconds, cost = timed(lambda: _cost(Space(points), 10))
    peer_seconds, peer = timed_peer(
        lambda: kmedoids.fasterpam(pairwise_distances(points), 10, random_state=0)
    )
    yield Row(
        "k-medoids, 10k x 8, k 10, distances included",
        seconds,
        "2x, cost within 0.1%",
        "kmedoids FasterPAM",
        peer_seconds,
        f"cost {cost / peer.loss - 1:+.3%}",
        holds=cost <= 1.001 * peer.loss,
    )

    table = _mixed_table(200_000)
    seconds, cost = timed(lambda: _cost(table, 8))
    quality = f"mean distance {cost / table.n_rows:.4f}"
    yield Row("k-medoids, gower, 200k x 10, k 8, sampled", seconds, "under 1 s", quality=quality)

    problem = Problem(Space(blobs(20_000, 16, 6, spread=1)))
    seconds, _ = timed(lambda: _sweep(problem))
    yield Row("k-medoids, 20k x 16, each k from 2 to 10", seconds, "under 1 s")


def _sweep(problem: Problem) -> None:
    cluster = KMEDOIDS.begin(problem, silent)
    for k in range(2, 11):
        cluster(k, silent)
