"""Gaussian mixtures beside scikit-learn's."""

from collections.abc import Iterator

import numpy as np
from sklearn.mixture import GaussianMixture

from benchmarks.harness import Row, blobs, timed, timed_peer
from dbcluster.algorithms import MIXTURE
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.data.progress import silent
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options


def rows() -> Iterator[Row]:
    for form in "full", "diag":  # loads the kernels
        _log_likelihood(blobs(20_000, 2, 3, 3), 3, form)
    yield _row("300k x 10, k 12", blobs(300_000, 10, 12, 1.5), 12, "full", "5x")
    yield _row("50k x 128, k 20", blobs(50_000, 128, 20, 0.5), 20, "diag", "2x")
    yield _row("2k x 4, k 5", blobs(2_000, 4, 5, 2), 5, "full", "1x")


def _log_likelihood(points: np.ndarray, k: int, form: str) -> float:
    fit = MIXTURE.begin(Problem(Space(points), Options(covariance=form)), silent)(k, silent)
    return next(each.value for each in fit.measures if each.name == "log_likelihood")


def _row(name: str, points: np.ndarray, k: int, form: str, speed: str) -> Row:
    seconds, ours = timed(lambda: _log_likelihood(points, k, form))
    peer_seconds, peer = timed_peer(
        lambda: GaussianMixture(k, covariance_type=form, random_state=0).fit(points)
    )
    gain = ours / len(points) - peer.score(points)
    quality = f"log-likelihood {gain:+.1e} a row"
    target = f"{speed}, likelihood no lower"
    work = f"mixture, {form}, {name}"
    return Row(work, seconds, target, "scikit-learn", peer_seconds, quality, gain > -1e-6)
