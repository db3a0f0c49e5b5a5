"""Embeddings, GPS points and a mixed table, from a job row to results, beside expert scripts."""

from collections.abc import Iterator

import faiss
import numpy as np
from dbscan import DBSCAN
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks import scripts
from benchmarks.harness import Row, blobs, timed_peer, wss
from benchmarks.service import Service, service
from dbcluster.core.geometry.space import EARTH_RADIUS_METRES

_NUMBERS = ["age", "income", "recency", "orders", "spend", "tenure"]
_CATEGORIES = ["plan", "region", "channel"]

_MIXED_TABLE = """
    CREATE TABLE mixed AS
    SELECT id, (40 + 5 * x1)::integer AS age,
        CASE WHEN id % 50 <> 0 THEN (50000 + 8000 * x2)::numeric(12, 2) END AS income,
        (90 + 10 * x3)::integer AS recency, (30 + 3 * x4)::smallint AS orders,
        (900 + 100 * x5)::numeric(12, 2) AS spend, (60 + 6 * x6)::real AS tenure,
        CASE WHEN x7 > 1 THEN 'pro' WHEN x7 > -1 THEN 'plus' ELSE 'basic' END AS plan,
        'region ' || width_bucket(x8, -4, 4, 8) AS region,
        CASE WHEN x9 > 0 THEN 'web' ELSE 'store' END AS channel
    FROM raw;
    ALTER TABLE mixed ADD PRIMARY KEY (id);
"""


def rows() -> Iterator[Row]:
    with service() as running:
        yield from _embeddings(running)
        yield from _gps(running)
        yield _mixed(running)


def _embeddings(running: Service) -> Iterator[Row]:
    k, width = 100, 384
    vectors = normalize(blobs(100_000, width, k, 0.3))
    running.load_vectors("documents", vectors)
    seconds, run_id, later = running.timed_first_run("documents", {"distance": "cosine"}, k=k)
    ours = _cosine_cost(vectors, running.labels(run_id))

    def by_faiss(points: np.ndarray) -> np.ndarray:
        model = faiss.Kmeans(width, k, spherical=True, seed=0)
        model.train(points)
        return model.assign(points)[1]

    def script(fit) -> np.ndarray:
        keys, points = scripts.read_vectors(running, "documents", width)
        labels = fit(normalize(points, copy=False))
        scripts.write_labels(running, keys, labels)
        return labels

    by_sklearn = KMeans(k, random_state=0, copy_x=False).fit_predict
    for name, fit in (("scikit-learn", by_sklearn), ("faiss", by_faiss)):
        peer_seconds, labels = timed_peer(lambda fit=fit: script(fit))
        note = f"cosine cost {ours / _cosine_cost(vectors, labels):.3f} of the script's"
        work = f"100k x {width} pgvector, cosine, k {k}"
        yield Row(
            work, seconds, "2x", f"binary COPY, {name}, ADBC", peer_seconds, f"{note}; {later}"
        )


def _cosine_cost(vectors: np.ndarray, labels: np.ndarray) -> float:
    sums = (vectors[labels == label].sum(axis=0) for label in np.unique(labels))
    return len(vectors) - sum(map(np.linalg.norm, sums))


def _gps(running: Service) -> Iterator[Row]:
    running.load("places", blobs(500_000, 2, 200, 40) * 0.002 + (48.86, 2.35))
    options = {"distance": "haversine", "eps": 50, "min_points": 10}
    seconds, run_id, later = running.timed_first_run("places", options, algorithm="dbscan")

    def script() -> np.ndarray:
        table = scripts.read_arrow(running, "SELECT * FROM places")
        lat, lon = np.radians(scripts.as_matrix(table, ["x1", "x2"])).T
        points = np.column_stack(
            [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        )
        labels, _ = DBSCAN(points * EARTH_RADIUS_METRES, eps=50, min_samples=10)
        scripts.write_labels(running, table["id"].to_numpy(), labels)
        return labels

    peer_seconds, labels = timed_peer(script)
    k = running.value("SELECT k FROM dbcluster.runs WHERE run_id = %s", run_id)
    note = f"{k} clusters, and the script {labels.max() + 1}"
    work = "500k GPS points, DBSCAN at 50 m"
    yield Row(work, seconds, "2x", "connectorx, dbscan, ADBC", peer_seconds, f"{note}; {later}")


def _mixed(running: Service) -> Row:
    running.load("raw", blobs(200_000, 9, 8, 1.5))
    running.connection.execute(_MIXED_TABLE)
    features = _NUMBERS + _CATEGORIES
    seconds, run_id, later = running.timed_first_run("mixed", {}, features=features, k=8)

    def script() -> tuple[np.ndarray, np.ndarray, float]:
        numbers = ", ".join(f"{name}::float8" for name in _NUMBERS)
        table = scripts.read_arrow(
            running, f"SELECT id, {numbers}, plan, region, channel FROM mixed"
        )
        values = scripts.as_matrix(table, _NUMBERS)
        values = np.where(np.isnan(values), np.nanmedian(values, axis=0), values)
        codes = [table[name].combine_chunks().dictionary_encode() for name in _CATEGORIES]
        flags = [np.eye(len(each.dictionary))[each.indices.to_numpy()] for each in codes]
        points = np.hstack([StandardScaler(copy=False).fit_transform(values), *flags])
        fit = KMeans(8, random_state=0, copy_x=False).fit(points)
        scripts.write_labels(running, table["id"].to_numpy(), fit.labels_)
        return table["id"].to_numpy(), points, fit.inertia_

    peer_seconds, (keys, points, peer_wss) = timed_peer(script)
    ours = wss(points, running.labels(run_id)[keys - 1])
    note = f"WSS {ours / peer_wss:.3f} of the script's, on the script's features"
    work = "200k rows of 6 numbers and 3 categories, imputed, k 8"
    return Row(work, seconds, "2x", scripts.EXPERT, peer_seconds, f"{note}; {later}")
