"""Whole k-means jobs on tables of many shapes, beside an expert's script."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler

from benchmarks import scripts
from benchmarks.harness import Row, blobs, timed_peer
from benchmarks.service import Service, service

_PEER = "connectorx, scikit-learn, ADBC"
_DIRECT = {"read": "direct"}


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    with service() as running:
        for name, points, k in [
            ("500k x 1, k 5", blobs(500_000, 1, 5, 10), 5),
            ("500k x 4, k 2", blobs(500_000, 4, 2, 3), 2),
            ("200k x 8, k 1,000", blobs(200_000, 8, 1000, 5), 1000),
            ("50k x 200, k 20", blobs(50_000, 200, 20, 0.5), 20),
            ("300k x 10, k 12, overlapping", blobs(300_000, 10, 12, 0.7), 12),
            ("300k x 6, k 10, uniform noise", rng.random((300_000, 6)), 10),
            ("300k x 4, k 8, 81 distinct rows", rng.integers(3, size=(300_000, 4)) * 1.0, 8),
            ("100k x 8, k chosen", blobs(100_000, 8, 6, 3), None),
        ]:
            running.load("shape", points)
            yield _beside_script(running, name, "shape", k)

        running.load("shape", blobs(300_000, 8, 10, 2))
        for name, key in [("uuid", "md5(id::text)::uuid"), ("text", "'user-' || md5(id::text)")]:
            running.connection.execute(f"""
                CREATE TABLE by_{name} AS
                SELECT {key} AS id, x1, x2, x3, x4, x5, x6, x7, x8 FROM shape;
                ALTER TABLE by_{name} ADD PRIMARY KEY (id)
            """)
            yield _beside_script(running, f"300k x 8, k 10, {name} keys", f"by_{name}", 10)
        yield _wide_vectors(running, 20_000)


def _beside_script(running: Service, name: str, table: str, k: int | None) -> Row:
    seconds, run_id = running.timed(lambda: running.run(table, _DIRECT, k=k))

    def script() -> float:
        found = scripts.read_arrow(running, f"SELECT * FROM {table}", by_id=table == "shape")
        points = scripts.as_matrix(found, found.column_names[1:])
        fit = _fit(StandardScaler(copy=False).fit_transform(points), k)
        scripts.write_labels(running, found["id"], fit.labels_)
        return fit.inertia_

    peer_seconds, wss = timed_peer(script)
    return Row(name, seconds, "2x", _PEER, peer_seconds, _quality(running, run_id, wss))


def _fit(points: np.ndarray, k: int | None) -> KMeans:
    if k:
        return KMeans(k, random_state=0, copy_x=False).fit(points)
    return max(
        (_fit(points, each) for each in range(2, 11)),
        key=lambda fit: silhouette_score(points, fit.labels_, sample_size=5000, random_state=0),
    )


def _wide_vectors(running: Service, n_rows: int) -> Row:
    running.load_vectors("wide", blobs(n_rows, 1536, 20, 0.2))
    seconds, run_id = running.timed(lambda: running.run("wide", _DIRECT, k=20))

    def script() -> float:
        keys, points = scripts.read_vectors(running, "wide", 1536)
        fit = _fit(points, 20)
        scripts.write_labels(running, keys, fit.labels_)
        return fit.inertia_

    peer_seconds, wss = timed_peer(script)
    work, peer = (
        f"{n_rows // 1000}k x 1,536 pgvector, k 20",
        "binary COPY, scikit-learn, ADBC",
    )
    return Row(work, seconds, "2x", peer, peer_seconds, _quality(running, run_id, wss))


def _quality(running: Service, run_id: int, peer_wss: float) -> str:
    return f"WSS {running.metric(run_id, 'wss') / peer_wss:.3f} of the script's"
