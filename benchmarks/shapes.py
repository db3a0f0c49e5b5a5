"""Whole k-means jobs on tables of many shapes, beside an expert's script."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler, scale

from benchmarks import real_data, scripts
from benchmarks.harness import Row, blobs, timed_peer, wss
from benchmarks.service import Service, service

# No logs and no clipping, so that both fit the same points.
_AS_THE_SCRIPT = {"scale": "standard", "log": []}


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    with service() as running:
        for name, points, k in [
            ("327k x 6 real flights, k 8", real_data.flights(), 8),
            ("500k x 1, k 5", blobs(500_000, 1, 5, 10), 5),
            ("500k x 4, k 2", blobs(500_000, 4, 2, 3), 2),
            ("200k x 8, k 1,000", blobs(200_000, 8, 1000, 5), 1000),
            ("50k x 200, k 20", blobs(50_000, 200, 20, 0.5), 20),
            ("300k x 10, k 12, overlapping", blobs(300_000, 10, 12, 0.7), 12),
            ("300k x 6, k 10, uniform noise", rng.random((300_000, 6)), 10),
            ("300k x 4, k 8, 81 distinct rows", rng.integers(3, size=(300_000, 4)) * 1.0, 8),
            ("100k x 8, k chosen", blobs(100_000, 8, 6, 3), None),
        ]:
            yield _beside_script(running, name, points, k)
        yield _vectors(running, "20k x 384 real embeddings, k 50", real_data.film_titles(), 50)
        yield _vectors(running, "20k x 1,536 pgvector, k 20", blobs(20_000, 1536, 20, 0.2), 20)


def _beside_script(running: Service, name: str, points: np.ndarray, k: int | None) -> Row:
    running.load("shape", points)
    features = [f"x{i + 1}" for i in range(points.shape[1])]
    seconds, run_id, later = running.timed_first_run(
        "shape", _AS_THE_SCRIPT, features=features, k=k
    )

    def script() -> float:
        found = scripts.read_arrow(running, "SELECT * FROM shape")
        fit = _fit(StandardScaler(copy=False).fit_transform(scripts.as_matrix(found, features)), k)
        scripts.write_labels(running, found["id"], fit.labels_)
        return fit.inertia_

    peer_seconds, peer_wss = timed_peer(script)
    note = _quality(scale(points), running.labels(run_id), peer_wss)
    return Row(name, seconds, "2x", scripts.EXPERT, peer_seconds, f"{note}; {later}")


def _fit(points: np.ndarray, k: int | None) -> KMeans:
    if k:
        return KMeans(k, random_state=0, copy_x=False).fit(points)
    return max(
        (_fit(points, each) for each in range(2, 11)),
        key=lambda fit: silhouette_score(points, fit.labels_, sample_size=5000, random_state=0),
    )


def _vectors(running: Service, work: str, vectors: np.ndarray, k: int) -> Row:
    running.load_vectors("wide", vectors)
    seconds, run_id, later = running.timed_first_run("wide", {}, k=k)

    def script() -> float:
        keys, points = scripts.read_vectors(running, "wide", vectors.shape[1])
        fit = _fit(points, k)
        scripts.write_labels(running, keys, fit.labels_)
        return fit.inertia_

    peer_seconds, peer_wss = timed_peer(script)
    note = _quality(vectors, running.labels(run_id), peer_wss)
    return Row(
        work, seconds, "2x", "binary COPY, scikit-learn, ADBC", peer_seconds, f"{note}; {later}"
    )


def _quality(points: np.ndarray, labels: np.ndarray, peer_wss: float) -> str:
    return f"WSS {wss(points, labels) / peer_wss:.3f} of the script's"
