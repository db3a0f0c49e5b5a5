"""The exact silhouette against scikit-learn, and what the default measures add to a job."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import silhouette_score

from benchmarks.harness import Row, blobs, timed, timed_peer
from dbcluster.algorithms import KMEANS
from dbcluster.core.algorithms.clustering import Clustering, Problem
from dbcluster.core.data.findings import Measure
from dbcluster.core.data.progress import silent
from dbcluster.core.evaluation.internal_measures import measure_internal
from dbcluster.core.evaluation.structure import assess_structure
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options


def rows() -> Iterator[Row]:
    _silhouette(*_fitted(1000, 16, 10, 2), Options(silhouette="exact"))  # loads the kernels
    yield _exact_silhouette()
    yield _default_measures("1M x 16, k 32", *_fitted(1_000_000, 16, 32, 2), "under 0.2 s")
    yield _default_measures("100k x 384, k 256", *_fitted(100_000, 384, 256, 0.3), "under 0.35 s")


def _fitted(n_rows: int, n_columns: int, k: int, spread: float) -> tuple[Space, Clustering]:
    space = Space(blobs(n_rows, n_columns, k, spread))
    return space, KMEANS.begin(Problem(space), silent)(k, silent)


def _silhouette(space: Space, clustering: Clustering, options: Options) -> Measure:
    measures = measure_internal(space, clustering, options, silent).measures
    return next(measure for measure in measures if measure.name == "silhouette")


def _exact_silhouette() -> Row:
    space, clustering = _fitted(50_000, 16, 10, 2)
    seconds, ours = timed(lambda: _silhouette(space, clustering, Options(silhouette="exact")))
    peer_seconds, theirs = timed_peer(lambda: silhouette_score(space.points, clustering.labels))
    quality = f"differs by {np.abs(theirs - ours.value):.0e}"
    work = "exact silhouette, 50k x 16, k 10"
    return Row(work, seconds, "10x", "scikit-learn", peer_seconds, quality)


def _default_measures(shape: str, space: Space, clustering: Clustering, target: str) -> Row:
    def work() -> str:
        silhouette = _silhouette(space, clustering, Options())
        verdict = assess_structure(space, clustering, Options(), KMEANS).verdict
        return f"{silhouette.sample_size} rows scored, {verdict}"

    seconds, quality = timed(work)
    return Row(f"default measures, {shape}", seconds, target, quality=quality)
