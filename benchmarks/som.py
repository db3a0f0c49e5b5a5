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
AS_THE_PEER = Options(grid=[SIDE, SIDE], epochs=EPOCHS)


def _ours(points: np.ndarray, options: Options = AS_THE_PEER) -> list[float]:
    """Trains, places every row and groups the units. Gives both errors."""
    problem = Problem(Space(points), options)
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
    peer_seconds, peer = timed_peer(lambda: _peer(points))
    excess = error / peer.quantization_error(points) - 1
    yield Row(
        "SOM 20 x 20, 50k x 16, 2 epochs",
        seconds,
        "10x, quantization error within 2%",
        "MiniSom",
        peer_seconds,
        f"quantization error {excess:+.2%}; "
        f"topographic error {folds:.2f} against {peer.topographic_error(points):.2f}",
        holds=excess <= 0.02,
    )
    seconds, (error, folds) = timed(lambda: _ours(points[:5_000], Options(grid=[100, 100])))
    quality = f"quantization error {error:.2f}; topographic error {folds:.2f}"
    yield Row("SOM 100 x 100, 5,000 x 16", seconds, "under 10 s", quality=quality)
