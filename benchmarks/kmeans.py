"""k-means beside scikit-learn and faiss: with defaults, and from the same start."""

from collections.abc import Iterator

import faiss
import numpy as np
from sklearn.cluster import KMeans

from benchmarks.harness import Row, blobs, timed, timed_peer
from dbcluster.algorithms import KMEANS
from dbcluster.core.algorithms.clustering import Clustering, Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options

# Name, rows, columns, k, spread.
SHAPES = [
    ("1M x 16, k 32", 1_000_000, 16, 32, 2.0),
    ("1M x 2, k 100", 1_000_000, 2, 100, 20.0),
    ("100k x 384, k 256", 100_000, 384, 256, 0.3),
]
ITERATIONS = 30


def rows() -> Iterator[Row]:
    _fit(Problem(Space(blobs(100_000, 2, 150, 50))), 150)
    for name, n_rows, n_columns, k, spread in SHAPES:
        points = blobs(n_rows, n_columns, k, spread)
        yield _with_defaults(name, points, k)
        yield _from_same_start(name, points, k)


def _fit(problem: Problem, k: int) -> Clustering:
    return KMEANS.begin(problem, silent)(k, silent)


def _with_defaults(name: str, points: np.ndarray, k: int) -> Row:
    seconds, ours = timed(lambda: _fit(Problem(Space(points)), k))
    peer_seconds, peer = timed_peer(lambda: KMeans(k, random_state=0).fit(points))
    wss = ((points - ours.centres[ours.labels]) ** 2).sum()
    quality = f"WSS {wss / peer.inertia_:.4f} of scikit-learn's"
    return Row(f"k-means defaults, {name}", seconds, "3x", "scikit-learn", peer_seconds, quality)


def _from_same_start(name: str, points: np.ndarray, k: int) -> Row:
    start = np.random.default_rng(0).choice(len(points), k, replace=False)
    problem = Problem(Space(points), Options(max_iter=ITERATIONS, tol=0), start)
    seconds, ours = timed(lambda: _fit(problem, k))
    model = KMeans(k, init=points[start], max_iter=ITERATIONS, tol=0)
    peers = {"scikit-learn": timed_peer(lambda: model.fit(points))[0]}
    singles = points.astype(np.float32)
    peers["faiss"] = timed_peer(lambda: _faiss_labels(singles, start, len(ours.iterations)))[0]
    fastest = min(peers, key=peers.__getitem__)
    quality = f"{np.count_nonzero(ours.labels != model.labels_)} labels differ from scikit-learn's"
    work = f"k-means, same start, {len(ours.iterations)} iterations, {name}"
    return Row(work, seconds, "2x", fastest, peers[fastest], quality)


def _faiss_labels(points: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    model = faiss.Kmeans(
        points.shape[1], len(start), niter=iterations, max_points_per_centroid=len(points)
    )
    model.train(points, init_centroids=points[start])
    return model.assign(points)[1]
