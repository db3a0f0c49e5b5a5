"""DBSCAN and single linkage, beside the fastest peers."""

from collections.abc import Iterator

import dbscan
import fastcluster
import numpy as np
import quitefastmst
from scipy.spatial import KDTree
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Row, blobs, timed, timed_peer
from dbcluster.algorithms import AGGLOMERATIVE, DBSCAN, Algorithm
from dbcluster.core.algorithms.clustering import Clustering, Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import EARTH_RADIUS_METRES, HAVERSINE, Space
from dbcluster.options import Options

MIN_POINTS = 10
SINGLE = Options(linkage="single")


def rows() -> Iterator[Row]:
    yield _single_beside_fastcluster("single, 20k x 8", blobs(20_000, 8, 10, 2))
    yield _single_beside_fastcluster("single, 8k x 384", blobs(8_000, 384, 20, 1))
    yield _single_beside_quitefastmst()
    for k, spread in [(100, 20), (10, 2)]:
        work = f"DBSCAN, 1M x 2, k {k}, spread {spread}, eps 0.2"
        yield _beside_dbscan(work, Space(blobs(1_000_000, 2, k, spread)), 0.2)
    city = _city(500_000)
    yield _beside_dbscan("DBSCAN, 500k GPS points, eps 100 m", city, 100)
    yield _with_estimated_eps("DBSCAN, 500k GPS points, eps estimated", city)
    yield _wide_beside_scikit_learn()
    wide = Problem(Space(blobs(100_000, 64, 20, 1)))
    seconds, ours = timed(lambda: DBSCAN.begin(wide, silent)(0, silent))
    yield Row(
        "DBSCAN, 100k x 64, eps estimated", seconds, "under 10 s", quality=f"{ours.k} clusters"
    )


def _time_fit(algorithm: Algorithm, space: Space, options: Options) -> tuple[float, Clustering]:
    def fit() -> Clustering:
        return algorithm.begin(Problem(space, options), silent)(10, silent)

    fit()
    return timed(fit)


def _single_beside_fastcluster(work: str, points: np.ndarray) -> Row:
    seconds, ours = _time_fit(AGGLOMERATIVE, Space(points), SINGLE)
    peer_seconds, merges = timed_peer(lambda: fastcluster.linkage_vector(points, "single"))
    quality = _compare_heights(ours, merges[:, 2])
    return Row(work, seconds, "2x", "fastcluster", peer_seconds, quality)


def _single_beside_quitefastmst() -> Row:
    points = blobs(1_000_000, 2, 100, 20)
    seconds, ours = _time_fit(AGGLOMERATIVE, Space(points), SINGLE)
    peer_seconds, (lengths, _) = timed_peer(lambda: quitefastmst.mst_euclid(points))
    quality = _compare_heights(ours, lengths)
    return Row("single, 1M x 2", seconds, "1x", "quitefastmst", peer_seconds, quality)


def _compare_heights(ours: Clustering, heights: np.ndarray) -> str:
    return f"heights differ by at most {np.abs(ours.tree.heights - heights).max():.0e}"


def _beside_dbscan(work: str, space: Space, eps: float) -> Row:
    is_gps = space.metric == HAVERSINE
    straight_eps = 2 * np.sin(eps / EARTH_RADIUS_METRES / 2) if is_gps else eps
    seconds, ours = _time_fit(DBSCAN, space, Options(eps=eps, min_points=MIN_POINTS))
    peer_seconds, (labels, is_core) = timed_peer(
        lambda: dbscan.DBSCAN(space.points, straight_eps, MIN_POINTS)
    )
    # This peer gets a few core rows wrong, so a third party decides.
    radii = KDTree(space.points).query(space.points, [MIN_POINTS], workers=-1)[0][:, 0]
    exact = np.flatnonzero(radii <= straight_eps)
    quality = (
        f"{_compare_cores(ours, labels, np.flatnonzero(is_core))}; "
        f"{len(np.setxor1d(ours.labeller.rows, exact))} of ours differ from SciPy's exact search"
    )
    return Row(work, seconds, "1x", "dbscan", peer_seconds, quality)


def _with_estimated_eps(work: str, space: Space) -> Row:
    seconds, ours = _time_fit(DBSCAN, space, Options(min_points=MIN_POINTS))
    quality = f"eps {ours.chosen['eps']:.0f} m, {ours.k} clusters"
    return Row(work, seconds, "under 2 s", quality=quality)


def _wide_beside_scikit_learn() -> Row:
    points, eps = blobs(20_000, 384, 20, 1), 27
    seconds, ours = _time_fit(DBSCAN, Space(points), Options(eps=eps, min_points=MIN_POINTS))
    peer_seconds, peer = timed_peer(lambda: cluster.DBSCAN(eps, min_samples=MIN_POINTS).fit(points))
    quality = _compare_cores(ours, peer.labels_, peer.core_sample_indices_)
    return Row("DBSCAN, 20k x 384, eps 27", seconds, "2x", "scikit-learn", peer_seconds, quality)


def _compare_cores(ours: Clustering, labels: np.ndarray, core_rows: np.ndarray) -> str:
    """Border rows are left out, since the peers give them to whichever cluster comes first."""
    n_differing = len(np.setxor1d(ours.labeller.rows, core_rows))
    agreement = adjusted_rand_score(ours.labels[core_rows], labels[core_rows])
    return f"{n_differing} core rows differ, ARI on core rows {agreement:.6f}"


def _city(n_rows: int) -> Space:
    """A hundred hot spots, each about a kilometre across."""
    lat, lon = np.radians(blobs(n_rows, 2, 100, 20) / 100 + (48, 2)).T
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return Space(points, HAVERSINE)
