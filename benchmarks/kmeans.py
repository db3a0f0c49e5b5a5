"""k-means beside scikit-learn, faiss and SuperKMeans: with defaults, and from the same start."""

from collections.abc import Iterator

import faiss
import numpy as np
from sklearn.cluster import KMeans
from superkmeans import SuperKMeans

from benchmarks import real_data
from benchmarks.harness import Row, blobs, timed, timed_peer, wss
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
    for width in 2, 100:  # loads the kernels
        _fit(Problem(Space(blobs(50_000, width, 150, 50))), 150)
    for name, n_rows, n_columns, k, spread in SHAPES:
        points = blobs(n_rows, n_columns, k, spread)
        yield _with_defaults(name, points, k)
        yield _from_same_start(name, points, k)
    yield _beside_superkmeans(name, points, k)  # the last shape, as it is made for wide rows
    titles = real_data.film_titles()
    yield _with_defaults("20k x 384 real embeddings, k 100", titles, 100)
    yield _beside_superkmeans("20k x 384 real embeddings, k 100", titles, 100)
    many = Problem(Space(blobs(100_000, 16, 10_000, 2.0)))
    yield Row(
        "k-means defaults, 100k x 16, k 10,000",
        timed(lambda: _fit(many, 10_000), 1)[0],
        "under 10 s",
    )


def _fit(problem: Problem, k: int) -> Clustering:
    return KMEANS.begin(problem, silent)(k, silent)


def _with_defaults(name: str, points: np.ndarray, k: int) -> Row:
    seconds, ours = timed(lambda: _fit(Problem(Space(points)), k))
    peer_seconds, peer = timed_peer(lambda: KMeans(k, random_state=0).fit(points))
    quality = f"WSS {wss(points, ours.labels) / peer.inertia_:.4f} of scikit-learn's"
    return Row(f"k-means defaults, {name}", seconds, "3x", "scikit-learn", peer_seconds, quality)


def _beside_superkmeans(name: str, points: np.ndarray, k: int) -> Row:
    """By default it takes up to 10 steps on 30% of the rows, and then labels them all once."""
    singles = points.astype(np.float32)

    def fit_and_label() -> np.ndarray:
        model = SuperKMeans(k, points.shape[1])
        return model.assign(singles, model.train(singles))

    seconds, ours = timed(lambda: _fit(Problem(Space(points)), k))
    peer_seconds, labels = timed_peer(fit_and_label)
    ratio = wss(points, ours.labels) / wss(points, labels)
    work, quality = f"k-means defaults, {name}", f"WSS {ratio:.4f} of SuperKMeans'"
    return Row(work, seconds, "1x, WSS no higher", "SuperKMeans", peer_seconds, quality, ratio <= 1)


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
