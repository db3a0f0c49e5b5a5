"""Agglomerative and divisive trees, beside fastcluster and R."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fastcluster
import numpy as np

from benchmarks.harness import Row, blobs, timed, timed_peer
from dbcluster.algorithms import AGGLOMERATIVE, DIVISIVE, Algorithm
from dbcluster.core.algorithms.clustering import Clustering, Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import Space
from dbcluster.options import Linkage, Options

_R_DIANA = """
points <- as.matrix(read.table(commandArgs(TRUE)[1]))
invisible(loadNamespace("cluster"))
seconds <- system.time(tree <- cluster::diana(points))[["elapsed"]]
cat(sprintf("%.17g", c(seconds, tree$height)))
"""


def rows() -> Iterator[Row]:
    points = blobs(20_000, 8, 10, 2)
    for linkage in ("ward", "centroid", "complete", "average"):
        yield _agglomerative(points, linkage)
    yield _divisive_beside_r(blobs(2_000, 8, 10, 2))
    seconds, result = _time_ours(DIVISIVE, points, Options())
    yield Row("divisive, 20k x 8", seconds, "under 60 s", quality=_coefficient(result))
    copies = np.random.default_rng(0).integers([2, 3, 3, 4], size=(100_000, 4)).astype(float)
    seconds, result = _time_ours(DIVISIVE, copies, Options())
    work = "divisive, 100k x 4, 72 distinct rows"
    yield Row(work, seconds, "under 1 s", quality=_coefficient(result))


def _time_ours(
    algorithm: Algorithm, points: np.ndarray, options: Options
) -> tuple[float, Clustering]:
    def fit(rows: np.ndarray) -> Clustering:
        return algorithm.begin(Problem(Space(rows), options), silent)(10, silent)

    fit(points[:600])
    return timed(lambda: fit(points))


def _agglomerative(points: np.ndarray, linkage: Linkage) -> Row:
    peer = "linkage_vector" if linkage in ("ward", "centroid") else "linkage"
    seconds, result = _time_ours(AGGLOMERATIVE, points, Options(linkage=linkage))
    peer_seconds, merges = timed_peer(lambda: getattr(fastcluster, peer)(points, linkage))
    quality = _agreement(result, merges[:, 2])
    return Row(f"{linkage}, 20k x 8", seconds, "2x", f"fastcluster {peer}", peer_seconds, quality)


def _divisive_beside_r(points: np.ndarray) -> Row:
    work = "divisive, 2,000 x 8"
    seconds, result = _time_ours(DIVISIVE, points, Options())
    if shutil.which("Rscript") is None:
        return Row(work, seconds, "", quality="not compared, as R is not installed")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "points.txt")
        np.savetxt(path, points)
        printed = subprocess.check_output(["Rscript", "-e", _R_DIANA.lstrip(), path], text=True)
    seconds = seconds.times[0]  # as R runs once
    peer_seconds, *heights = map(float, printed.split())
    quality = _agreement(result, np.sort(heights))
    return Row(work, seconds, "50x", "R cluster::diana", peer_seconds, quality)


def _agreement(result: Clustering, peer_heights: np.ndarray) -> str:
    assert result.tree is not None
    return (
        f"heights within {np.abs(result.tree.heights / peer_heights - 1).max():.0e} of the peer's"
    )


def _coefficient(result: Clustering) -> str:
    return f"coefficient {result.measures[0].value:.6f}"
