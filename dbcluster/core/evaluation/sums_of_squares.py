"""Sums of squares within and between clusters, and each row's distance to its centre.

Where a space has no coordinates, Huygens' identity gives them: a group's sum of squares is the sum
of its pairs' squared distances over its size.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.counting import cluster_weights, first_rows_and_sizes
from dbcluster.core.data.weights import or_ones, take_weights
from dbcluster.core.evaluation.silhouette import PairSummary
from dbcluster.core.geometry.centres import distances_to_centres
from dbcluster.core.geometry.space import MANHATTAN, Space, from_squared
from dbcluster.runtime.jit import fast_kernel, kernel
from dbcluster.runtime.rowwise import sum_rows
from dbcluster.runtime.spill import allocate

_CHUNK_VALUES = 2**19


@dataclass(frozen=True)
class SumsOfSquares:
    """Arrays are by cluster, but for `distances`, which is by row."""

    sizes: Floats  # the summed weights
    centres: Floats
    medoids: Ints
    distances: Floats
    # About the means. Where there are none, medoids stand in for them.
    means: Space
    radii: Floats  # mean distances
    within: Floats
    between: float
    # What the run reports. k-means may stop with its centres just off the means, and reports the
    # sums about those centres. For other algorithms these repeat the figures above.
    reported_centres: Space
    wss: Floats
    tss: float
    sample_size: int | None = None


def sums_of_squares(space: Space, clustering: Clustering, pairs: PairSummary) -> SumsOfSquares:
    if space.has_coordinates:
        return sums_about_means(space, clustering)
    return _sums_from_pairs(space, clustering, pairs)


def means_from(origin: Floats, space: Space, labels: Labels, k: int) -> tuple[Floats, Floats]:
    """Each cluster's mean less `origin`, and its weight. An empty cluster's mean is arbitrary."""
    # Summing each row's difference from its cluster's first row keeps the digits that a large
    # offset would take, and gives exactly 0 for a cluster of identical rows.
    points, weights = space.points, space.weights
    firsts, counts = first_rows_and_sizes(labels, k)
    sizes = cluster_weights(labels, weights, k) if space.is_weighted else counts.astype(np.float64)
    members, size = points[firsts], _chunk_rows(points, k)
    sums = sum_rows(partial(_sum_offsets, members), points, weights, labels, size=size)
    return members - origin + sums / np.where(sizes > 0, sizes, 1)[:, None], sizes


def sums_about_means(space: Space, clustering: Clustering) -> SumsOfSquares:
    points, labels, k = space.points, clustering.labels, clustering.k
    origin = points[np.argmax(labels >= 0)]
    means, sizes = means_from(origin, space, labels, k)
    centres = clustering.centres
    if centres is None:
        centres = _on_sphere(means + origin, origin) if space.is_spherical else means + origin
    centres = np.ascontiguousarray(centres, dtype=np.float64)

    distances = allocate(len(points))
    measure = partial(_measure_rows, space.metric, origin, means, centres)
    size = _chunk_rows(points, k)
    within, radii, to_centres = sum_rows(
        measure, points, space.weights, labels, writes=[distances], size=size
    )
    middle = sizes @ means / sizes.sum()
    between = float(sizes @ ((means - middle) ** 2).sum(axis=1)) if k > 1 else 0.0

    reported_centres, wss, tss = means, within, float(within.sum()) + between
    if clustering.centres is not None and clustering.medoids is None and within.any():
        reported_centres, wss = centres, to_centres
        if space.is_spherical:  # the centres lie on the sphere, so the overall one must too
            tss += sizes.sum() * (1 - float(np.linalg.norm(middle + origin))) ** 2
    medoids = clustering.medoids
    if medoids is None:
        medoids = _least_rows(labels, distances, k)
    return SumsOfSquares(
        sizes, centres, medoids, distances, Space(means), radii / sizes, within, between,
        Space(reported_centres), wss, tss,
    )  # fmt: skip


def _sums_from_pairs(space: Space, clustering: Clustering, pairs: PairSummary) -> SumsOfSquares:
    """With no coordinates, a sum of squares is that of the pairs' distances over the size."""
    labels, k = clustering.labels, clustering.k
    sizes = cluster_weights(labels, space.weights, k)
    medoids = clustering.medoids
    if medoids is None:
        medoids = pairs.rows[_least_rows(pairs.clusters, pairs.own, k)]
    centres = space.take(medoids)
    distances = distances_to_centres(space, labels, centres.points)
    distances[medoids] = 0.0

    def add_up(own: Labels, weights: Floats, lengths: Floats) -> Floats:
        return np.bincount(own + 1, lengths * or_ones(weights, len(own)), k + 1).astype(np.float64)

    radii = sum_rows(add_up, labels, space.weights, distances)[1:] / sizes

    own_weights = or_ones(take_weights(space.weights, pairs.rows), len(pairs.rows))
    others = sizes[pairs.clusters] - np.minimum(own_weights, 1)  # the copies that a mean is over
    within = pairs.cluster_means(others * np.nan_to_num(pairs.own_squares)) / 2
    across = sizes @ pairs.cluster_means(pairs.other_squares)
    tss = float((sizes @ within + across / 2) / sizes.sum())
    between = tss - float(within.sum()) if k > 1 else 0.0
    return SumsOfSquares(
        sizes, centres.points, medoids, distances, centres, radii, within, between,
        centres, within, tss, pairs.sample_size,
    )  # fmt: skip


def _chunk_rows(points: Floats, k: int) -> int:
    """Large enough that the chunks' totals stay small beside the points."""
    return max(_CHUNK_VALUES // int(points.shape[1]), 16 * k)


def _on_sphere(means: Floats, fallback: Floats) -> Floats:
    """Unit vectors. Where rows cancel out, any direction is as good as `fallback`."""
    lengths = np.linalg.norm(means, axis=1, keepdims=True)
    return np.where(lengths > 1e-12, means / np.maximum(lengths, 1e-12), fallback)


@kernel
def _least_rows(labels: Labels, values: Floats, k: int) -> Ints:
    """Each cluster's first row of least value."""
    rows, least = np.full(k, -1, np.int64), np.zeros(k)
    for row in range(len(labels)):
        label = labels[row]
        if label >= 0 and (rows[label] < 0 or values[row] < least[label]):
            rows[label], least[label] = row, values[row]
    return rows


@kernel
def _sum_offsets(members: Floats, points: Floats, weights: Floats, labels: Labels) -> Floats:
    sums = np.zeros(members.shape)
    for row in range(len(points)):
        label = labels[row]
        if label >= 0:
            weight = weights[row] if len(weights) else 1.0
            for f in range(points.shape[1]):
                sums[label, f] += weight * (points[row, f] - members[label, f])
    return sums


@fast_kernel
def _measure_rows(
    metric: int, origin: Floats, means: Floats, centres: Floats,
    points: Floats, weights: Floats, labels: Labels, distances: Floats,
) -> Floats:  # fmt: skip
    """Fills `distances`; sums squares and distances to the means, and squares to the centres."""
    totals, shifted = np.zeros((3, len(means))), np.empty(len(origin))
    for row in range(len(points)):
        label = labels[row]
        if label < 0:
            distances[row] = np.nan
            continue
        # In a loop of its own, or the compiler would regroup the subtractions and lose digits.
        for f in range(len(shifted)):
            shifted[f] = points[row, f] - origin[f]
        to_mean = to_centre = city_blocks = 0.0
        for f in range(points.shape[1]):
            to_mean += (shifted[f] - means[label, f]) ** 2
            to_centre += (points[row, f] - centres[label, f]) ** 2
            city_blocks += abs(points[row, f] - centres[label, f])
        weight = weights[row] if len(weights) else 1.0
        totals[0, label] += weight * to_mean
        totals[1, label] += weight * np.sqrt(to_mean)
        totals[2, label] += weight * to_centre
        distances[row] = city_blocks if metric == MANHATTAN else from_squared(metric, to_centre)
    return totals
