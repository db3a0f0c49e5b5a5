"""Labels new rows by a frozen fit: each takes the cluster of its nearest anchor."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.clustering import NOISE, Clustering
from dbcluster.core.algorithms.kmeans import nearest_centres
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.geometry.neighbours.nearest import index_for, kth_nearest
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import per_row

_REACH_DEVIATIONS = 4


@dataclass(frozen=True)
class Anchors:
    points: Floats
    labels: Labels
    rows: Ints | None = None  # where the anchors are the fit's own rows
    eps: float | None = None  # a row farther than this from every anchor is noise


def anchors_of(space: Space, clustering: Clustering) -> Anchors:
    """Centres or map units where there are any; DBSCAN's core rows; else every fitted row."""
    if clustering.som is not None:
        return Anchors(clustering.som.weights, clustering.som.unit_labels)
    if clustering.centres is not None:
        return Anchors(clustering.centres, np.arange(clustering.k, dtype=np.int32))
    rows = clustering.fitted_rows if clustering.core_rows is None else clustering.core_rows
    if rows is None:
        rows = np.arange(space.n_rows)
    return Anchors(space.points[rows], clustering.labels[rows], rows, clustering.chosen.get("eps"))


def label_by(anchors: Anchors, space: Space, are_centres: bool) -> Labels:
    """Each way of searching is the one that its fits use, so their rows get the same labels."""
    labels, eps = anchors.labels, anchors.eps
    if len(labels) == 0:
        return np.full(space.n_rows, NOISE, np.int32)
    if are_centres:
        nearest = nearest_centres(space.points, anchors.points)
        return per_row(labels.take, nearest, dtype=np.int32)
    index = index_for(space._replace(points=anchors.points), space.n_rows)

    def label(points: Floats) -> Labels:
        nearest, distances = kth_nearest(index, points, 1)
        return labels[nearest] if eps is None else np.where(distances > eps, NOISE, labels[nearest])

    return per_row(label, space.points, dtype=np.int32, size=min(2048, space.n_rows // 4))


def reaches(labels: Labels, distances: Floats, k: int) -> Floats:
    """By label, the distance from the centre beyond which a row is an outlier.

    It is the mean plus four deviations, of the cluster's rows or of all rows if that is more.
    """
    counts, sums, squares = _distance_sums(labels, distances, k)

    def reach(count: Floats, total: Floats, squared: Floats) -> Floats:
        mean = total / count
        return mean + _REACH_DEVIATIONS * np.sqrt(np.maximum(squared / count - mean**2, 0))

    overall = reach(counts.sum(), sums.sum(), squares.sum()) if k else 0.0
    return np.maximum(reach(counts, sums, squares), overall) * (1 + 1e-9)


@kernel
def _distance_sums(labels: Labels, distances: Floats, k: int) -> Floats:
    sums = np.zeros((3, k))
    for row in range(len(labels)):
        if labels[row] >= 0:
            sums[0, labels[row]] += 1
            sums[1, labels[row]] += distances[row]
            sums[2, labels[row]] += distances[row] ** 2
    return sums
