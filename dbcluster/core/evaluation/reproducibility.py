"""Whether a cut through data without gaps is more than an accident (Dolnicar and Leisch 2010).

It must come back when the rows are resampled, and it must rest on features that depend on each
other: independent features can be cut in the same place every time, and the cut still says nothing.
"""

from contextlib import suppress
from functools import partial

import numpy as np

from dbcluster.algorithms import Algorithm
from dbcluster.core.algorithms.clustering import Problem
from dbcluster.core.algorithms.kmeans.quick_kmeans import quick_kmeans
from dbcluster.core.data.arrays import NOISE, Bools, Floats, Ints, Labels
from dbcluster.core.data.counting import count_clusters
from dbcluster.core.data.progress import silent
from dbcluster.core.data.sampling import generator
from dbcluster.core.evaluation.external_measures import adjusted_rand
from dbcluster.core.evaluation.flat_sample import FlatSample
from dbcluster.core.geometry.space import PRECOMPUTED
from dbcluster.errors import UnreachableKError
from dbcluster.options import Options
from dbcluster.runtime.threads import map_items

# By plain k-means, and by the run's own algorithm, which costs far more.
_QUICK_REFITS, _QUICK_ROWS = 8, 2000
_OWN_REFITS, _OWN_ROWS = 4, 1000
# With few starts, plain k-means so often misses the best cut that a sound one seems not to repeat.
_CAREFUL_STARTS, _STARTS = 10, 4
_FEW_CLUSTERS = 10  # with more, one refit varies less and costs more, so fewer are made
_ROWS_PER_CLUSTER = 30
_SHUFFLES = 5
_SHUFFLED_ROWS, _SHUFFLED_COLUMNS = 2000, 48
_LEAST_TIGHTENING = 0.02  # of the WSS
_STANDARD_ERRORS = 3.0


def reproducibility(
    sample: FlatSample, labellings: list[Labels], algorithm: Algorithm | None, options: Options
) -> list[float]:
    """For each labelling of the sample, its mean ARI with refits on bootstrap resamples.

    k-means stands in where there is no algorithm that can be asked for the same k again.
    """
    ks = [count_clusters(labels) for labels in labellings]
    n_rows = len(sample.rows)

    is_costly = max(ks) > _FEW_CLUSTERS
    n_starts = _STARTS if is_costly else _CAREFUL_STARTS

    def resample(refit: int, size: int) -> Ints:
        rng = generator(sample.seed, refit)
        rows = rng.permutation(np.bincount(rng.integers(n_rows, size=n_rows)).nonzero()[0])
        return rows[: max(size, _ROWS_PER_CLUSTER * max(ks))]

    def by_kmeans(points: Floats, refit: int) -> list[float]:
        rows, found = sample.with_copies(resample(refit, _QUICK_ROWS)), []
        drawn = points[rows]
        for labels, k in zip(labellings, ks, strict=True):
            refitted = quick_kmeans(drawn, k, n_starts, generator(sample.seed, refit, k))[0]
            is_member = labels[rows] != NOISE
            found.append(adjusted_rand(labels[rows][is_member], refitted[is_member]))
        return found

    def by_algorithm(algorithm: Algorithm, refit: int) -> list[float]:
        rows, found = resample(refit, _OWN_ROWS), [0.0] * len(ks)
        seed = (sample.seed + 1 + refit) % 2**32
        changes = {"seed": seed, "min_cluster_size": None}  # which counts the whole table's rows
        problem = Problem(sample.space.take(rows), options.model_copy(update=changes))
        clusterer = algorithm.begin(problem, silent)
        for index, k in enumerate(ks):
            with suppress(UnreachableKError):
                if k < len(rows):
                    both = labellings[index][rows], clusterer(k, silent).labels
                    found[index] = adjusted_rand(*np.repeat(both, sample.copies[rows], axis=1))
        return found

    if algorithm is None or algorithm.minimises_wss or not algorithm.takes_k:
        agreements = map_items(
            partial(by_kmeans, sample.narrow_points), range(2 if is_costly else _QUICK_REFITS)
        )
    else:
        agreements = map_items(
            partial(by_algorithm, algorithm), range(2 if is_costly else _OWN_REFITS)
        )
    means: list[float] = np.mean(agreements, axis=0).tolist()
    return means


def dependence(sample: FlatSample, k: int, among: Bools | None = None) -> float:
    """The share by which k-means' WSS is lower than after each feature is shuffled by itself.

    It is 0 where chance can explain it. This permutation test keeps each feature's own skew and
    steps, and sees curved dependence as well as straight. `among` picks the rows to test.
    """
    points = (sample.points if among is None else sample.points[among])[:_SHUFFLED_ROWS]
    widest = np.sort(np.argsort(-points.var(axis=0), kind="stable")[:_SHUFFLED_COLUMNS])
    points, features = points[:, widest], sample.features[widest]
    if len(np.unique(features)) < 2 or 2 * k > len(points):
        return 0.0
    points -= points.mean(axis=0)
    points /= np.abs(points).max() or 1.0  # the share has no unit, and squares stay in range

    def wss(shuffle: int) -> float:
        rng = generator(sample.seed, shuffle)
        tried = points
        if shuffle:
            if sample.space.metric == PRECOMPUTED:  # its axes are uncorrelated by construction
                tried = points @ np.linalg.qr(rng.normal(size=(len(features),) * 2)).Q
            orders = {feature: rng.permutation(len(points)) for feature in np.unique(features)}
            tried = np.column_stack([tried[orders[f], i] for i, f in enumerate(features)])
        return quick_kmeans(tried, k, _STARTS, rng)[1]

    own, *shuffled = map_items(wss, range(1 + _SHUFFLES))
    expected = float(np.mean(shuffled))
    margin = _LEAST_TIGHTENING * expected + _STANDARD_ERRORS * np.std(shuffled, ddof=1)
    return 1 - own / expected if own < expected - margin else 0.0
