"""Labels new rows by a frozen fit: each takes the cluster of its nearest anchor."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.kmeans import nearest_centres
from dbcluster.core.arrays import Floats, Ints, Labels
from dbcluster.core.clustering import NOISE, Clustering
from dbcluster.core.neighbours.nearest import nearest_rows
from dbcluster.core.space import Space, distance
from dbcluster.jit import kernel
from dbcluster.threads import map_ranges

_REACH_DEVIATIONS = 4


@dataclass(frozen=True)
class Anchors:
    points: Floats
    labels: Labels
    rows: Ints | None = None  # where the anchors are the fit's own rows
    eps: float | None = None  # a row farther than this from every anchor is noise


def anchors_of(space: Space, clustering: Clustering) -> Anchors:
    """Centres or map units where there are any; DBSCAN's core rows; else every row."""
    if clustering.som is not None:
        return Anchors(clustering.som.weights, clustering.som.unit_labels)
    if clustering.centres is not None:
        return Anchors(clustering.centres, np.arange(clustering.k, dtype=np.int32))
    rows = np.arange(space.n_rows) if clustering.core_rows is None else clustering.core_rows
    return Anchors(space.points[rows], clustering.labels[rows], rows, clustering.chosen.get("eps"))


def label_by(anchors: Anchors, space: Space, are_centres: bool) -> Labels:
    """Each way of searching is the one that its fits use, so their rows get the same labels."""
    if len(anchors.points) == 0:
        return np.full(space.n_rows, NOISE, np.int32)
    if are_centres:
        return anchors.labels[nearest_centres(space.points, anchors.points)]
    nearest, distances = nearest_rows(space._replace(points=anchors.points), space.points)
    labels = anchors.labels[nearest]
    if anchors.eps is not None:
        labels[distances > anchors.eps] = NOISE
    return labels


def distances_to_centres(space: Space, labels: Labels, centres: Floats) -> Floats:
    """NaN for noise."""
    out = np.empty(space.n_rows)

    def measure(start: int, stop: int) -> None:
        rows = slice(start, stop)
        _to_centres(space.metric, space.table, space.points[rows], labels[rows], centres, out[rows])

    map_ranges(measure, space.n_rows, 32_768)
    return out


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


@kernel
def _to_centres(
    metric: int, table: Floats, points: Floats, labels: Labels, centres: Floats, out: Floats
) -> None:
    for row in range(len(points)):
        label = labels[row]
        out[row] = distance(metric, table, points[row], centres[label]) if label >= 0 else np.nan
