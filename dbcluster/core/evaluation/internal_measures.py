"""Internal validity measures, which need only the rows and their labels. Noise takes no part.

They are the sums of squares, the silhouette (Rousseeuw 1987), and the indices of Dunn (1974),
Calinski and Harabasz (1974), and Davies and Bouldin (1979).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.data.counting import cluster_weights
from dbcluster.core.data.findings import Measure
from dbcluster.core.data.progress import Progress
from dbcluster.core.data.weights import above_zero
from dbcluster.core.evaluation.distance_tiles import DistanceTiles
from dbcluster.core.evaluation.silhouette import PairSummary, summarise_pairs
from dbcluster.core.evaluation.silhouette_sample import draw_sample
from dbcluster.core.evaluation.sums_of_squares import SumsOfSquares, sums_of_squares
from dbcluster.core.geometry.centres import distances_to_centres
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options
from dbcluster.runtime.rowwise import per_row
from dbcluster.runtime.spill import allocate
from dbcluster.runtime.threads import map_ranges

_OF_CLUSTERS = (
    "wss", "bss", "tss", "bcv", "bcv_wcv_ratio", "silhouette", "dunn", "calinski_harabasz",
    "davies_bouldin",
)  # fmt: skip
_ONE_CLUSTER = "Undefined for one cluster."
_NO_SPREAD = "Undefined: the rows of each cluster are identical."
_NOT_EUCLIDEAN = "Undefined: these distances give more spread within the clusters than in all."
_BY_MEDOIDS = "Medoids stand in for the means."
_CENTRES_PER_TASK = 128


@dataclass(frozen=True)
class Internal:
    measures: tuple[Measure, ...]
    distances: Floats  # per row, to its cluster's centre; NaN for noise
    silhouettes: Floats  # per row; NaN for noise, outside the sample, or where undefined
    centres: Floats
    medoids: Ints


def measure_internal(
    space: Space, clustering: Clustering, options: Options, progress: Progress
) -> Internal:
    """Rows of no weight take no part either, unless a cluster has no others."""
    if not space.is_weighted or space.weights.all():
        return _measure(space, clustering, options, progress)
    labels = clustering.labels
    has_weight = np.append(cluster_weights(labels, space.weights, clustering.k) > 0, True)

    def without_weightless(own: Labels, weights: Floats) -> Labels:
        return np.where((weights == 0) & has_weight[own], NOISE, own)

    counted = per_row(without_weightless, labels, space.weights, dtype=np.int32)
    space = space._replace(weights=above_zero(space.weights))
    found = _measure(space, replace(clustering, labels=counted), options, progress)
    return replace(found, distances=distances_to_centres(space, labels, found.centres))


def _measure(
    space: Space, clustering: Clustering, options: Options, progress: Progress
) -> Internal:
    labels = clustering.labels
    silhouettes = allocate(space.n_rows)
    silhouettes[:] = np.nan
    if clustering.k == 0:
        undefined = [Measure(name, None, note="Every row is noise.") for name in _OF_CLUSTERS]
        measures = (*undefined, Measure("noise_share", 1.0))
        return Internal(measures, silhouettes, silhouettes, space.points[:0], np.arange(0))

    [pairs] = summarise_pairs(space, [labels], draw_sample(space, [labels], options), progress)
    squares = sums_of_squares(space, clustering, pairs)
    total = float(squares.sizes.sum())
    n_copies = max(total, int(clustering.sizes.sum()))  # small fractions count as whole rows

    found = _variation_measures(squares)
    reason = _why_incomparable(squares, n_copies)
    if reason is None:
        silhouettes[pairs.rows] = pairs.silhouettes
        found += [_silhouette(pairs, squares.sizes), _dunn(pairs, clustering.k)]
        found += [_calinski_harabasz(squares, n_copies), _davies_bouldin(squares)]
    else:
        found += [Measure(name, None, note=reason) for name in _OF_CLUSTERS[len(found) :]]
    noise_share = (space.total_weight - total) / space.total_weight
    found.append(Measure("noise_share", noise_share if noise_share > 1e-12 else 0.0))
    measures = tuple(map(_finite, found))
    return Internal(measures, squares.distances, silhouettes, squares.centres, squares.medoids)


def _finite(measure: Measure) -> Measure:
    if measure.value is None or math.isfinite(measure.value):
        return measure
    return Measure(measure.name, None, note="Out of a float's range; scale the features.")


def _why_incomparable(squares: SumsOfSquares, n_copies: float) -> str | None:
    if len(squares.sizes) == 1:
        return _ONE_CLUSTER
    if n_copies <= len(squares.sizes):
        return "Undefined when every row is its own cluster."
    return "Undefined: all rows are identical." if squares.tss == 0 else None


def _variation_measures(squares: SumsOfSquares) -> list[Measure]:
    wss, sampled = float(squares.wss.sum()), squares.sample_size
    has_means = squares.means.has_coordinates
    note = None if has_means else "From the squared distances between rows."
    bss = Measure("bss", max(squares.tss - wss, 0.0), sampled, note)
    if squares.between < 0:
        bss = Measure("bss", None, note=_NOT_EUCLIDEAN)
    bcv = Measure(
        "bcv", _summed_distances(squares.reported_centres), note=None if has_means else _BY_MEDOIDS
    )
    ratio = Measure("bcv_wcv_ratio", None, note=_NO_SPREAD)
    if len(squares.sizes) == 1:
        ratio = replace(ratio, note=_ONE_CLUSTER)
    elif wss > 0 and bcv.value is not None:
        ratio = Measure(ratio.name, bcv.value / wss, sampled, bcv.note)
    tss = Measure("tss", squares.tss, sampled, note)
    return [Measure("wss", wss, sampled, note, squares.wss), bss, tss, bcv, ratio]


def _summed_distances(centres: Space) -> float:
    tiles, k = DistanceTiles(centres), centres.n_rows

    def add(start: int, stop: int) -> float:
        between = tiles.between(range(start, stop), range(start, k))
        return float(between[:, : stop - start].sum() / 2 + between[:, stop - start :].sum())

    return sum(map_ranges(add, k, _CENTRES_PER_TASK))


def _silhouette(pairs: PairSummary, sizes: Floats) -> Measure:
    means = pairs.cluster_means(pairs.silhouettes)
    value = float((means * sizes).sum() / sizes.sum())
    return Measure("silhouette", value, pairs.sample_size, per_cluster=means)


def _dunn(pairs: PairSummary, k: int) -> Measure:
    diameter = pairs.extremes.farthest_own.max()
    if diameter == 0:
        return Measure("dunn", None, pairs.sample_size, _NO_SPREAD)
    between = np.full(k, np.inf)
    np.minimum.at(between, pairs.clusters, pairs.extremes.nearest_other)
    note = "An upper bound: a sample misses the extreme pairs." if pairs.sample_size else None
    return Measure(
        "dunn", float(between.min() / diameter), pairs.sample_size, note, between / diameter
    )


def _calinski_harabasz(squares: SumsOfSquares, n: float) -> Measure:
    within, k = float(squares.within.sum()), len(squares.sizes)
    if within == 0 or squares.between < 0:
        return Measure("calinski_harabasz", None, note=_NOT_EUCLIDEAN if within else _NO_SPREAD)
    ratio = squares.between * (n - k) / (within * (k - 1))
    return Measure("calinski_harabasz", ratio, squares.sample_size)


def _davies_bouldin(squares: SumsOfSquares) -> Measure:
    tiles, radii = DistanceTiles(squares.means), squares.radii

    def worst_overlaps(start: int, stop: int) -> Floats:
        between = tiles.between(range(start, stop), range(len(radii)))
        np.fill_diagonal(between[:, start:], np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            worst: Floats = ((radii[start:stop, None] + radii) / between).max(axis=1)
        return worst

    worst = np.concatenate(map_ranges(worst_overlaps, len(radii), _CENTRES_PER_TASK))
    if not np.isfinite(worst).all():
        return Measure("davies_bouldin", None, note="Undefined: two clusters share a centre.")
    note = None if squares.means.has_coordinates else _BY_MEDOIDS
    return Measure("davies_bouldin", float(worst.sum()) / len(worst), note=note, per_cluster=worst)
