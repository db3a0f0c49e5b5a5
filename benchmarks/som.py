"""A self-organising map beside MiniSom's."""

from collections.abc import Iterator

import numpy as np
from minisom import MiniSom

from benchmarks.harness import Row, blobs, timed, timed_peer
from dbcluster.algorithms import SOM
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options

SIDE, EPOCHS, K = 20, 2, 10


def _ours(points: np.ndarray) -> list[float]:
    """Trains, places every row and groups the units. Gives both errors."""
    problem = Problem(Space(points), Options(grid=[SIDE, SIDE], epochs=EPOCHS))
    return [measure.value for measure in SOM.begin(problem, silent)(K, silent).measures]


def _peer(points: np.ndarray) -> MiniSom:
    """Only trains. The default radius of 1 favours the quantization error."""
    som = MiniSom(SIDE, SIDE, points.shape[1], random_seed=0)
    som.random_weights_init(points)
    som.train(points, EPOCHS * len(points), random_order=True)
    return som


def rows() -> Iterator[Row]:
    points = blobs(50_000, 16, K, spread=2)
    _ours(points[:1_000])
    seconds, (error, folds) = timed(lambda: _ours(points))
    peer_seconds, peer = timed_peer(lambda: _peer(points), repeats=1)
    yield Row(
        "SOM 20 x 20, 50k x 16, 2 epochs",
        seconds,
        "10x, quantization error within 2%",
        "MiniSom",
        peer_seconds,
        f"quantization error {error / peer.quantization_error(points) - 1:+.2%}; "
        f"topographic error {folds:.2f} against {peer.topographic_error(points):.2f}",
    )
