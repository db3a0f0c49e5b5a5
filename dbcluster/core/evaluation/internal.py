"""Measures that need only the rows and their labels. Noise rows take no part."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.findings import Measure
from dbcluster.core.data.progress import Progress
from dbcluster.core.evaluation.sample import draw_sample
from dbcluster.core.evaluation.scatter import Scatter, measure_scatter
from dbcluster.core.evaluation.silhouette import Survey, survey_pairs
from dbcluster.core.evaluation.tiles import Tiles
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options
from dbcluster.runtime.spill import allocate
from dbcluster.runtime.threads import map_ranges

_OF_CLUSTERS = (
    "wss", "bss", "tss", "bcv", "bcv_wcv_ratio", "silhouette", "dunn", "calinski_harabasz",
    "davies_bouldin",
)  # fmt: skip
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
    labels = clustering.labels
    silhouettes = allocate(space.n_rows)
    silhouettes[:] = np.nan
    if clustering.k == 0:
        undefined = [Measure(name, None, note="Every row is noise.") for name in _OF_CLUSTERS]
        measures = (*undefined, Measure("noise_share", 1.0))
        return Internal(measures, silhouettes, silhouettes, space.points[:0], np.arange(0))

    [survey] = survey_pairs(space, [labels], draw_sample(space, [labels], options), progress)
    scatter = measure_scatter(space, clustering, survey)

    found = _sums_of_squares(scatter)
    reason = _why_incomparable(scatter)
    if reason is None:
        silhouettes[survey.rows] = survey.silhouettes
        found += [_silhouette(survey, scatter.sizes), _dunn(survey, clustering.k)]
        found += [_calinski_harabasz(scatter), _davies_bouldin(scatter)]
    else:
        found += [Measure(name, None, note=reason) for name in _OF_CLUSTERS[len(found) :]]
    found.append(Measure("noise_share", float(space.n_rows - scatter.sizes.sum()) / space.n_rows))
    measures = tuple(map(_finite, found))
    return Internal(measures, scatter.distances, silhouettes, scatter.centres, scatter.medoids)


def _finite(measure: Measure) -> Measure:
    if measure.value is None or math.isfinite(measure.value):
        return measure
    return Measure(measure.name, None, note="Out of a float's range; scale the features.")


def _why_incomparable(scatter: Scatter) -> str | None:
    if len(scatter.sizes) == 1:
        return "Undefined for one cluster."
    if scatter.sizes.max() == 1:
        return "Undefined when every row is its own cluster."
    return "Undefined: all rows are identical." if scatter.tss == 0 else None


def _sums_of_squares(scatter: Scatter) -> list[Measure]:
    wss, sampled = float(scatter.wss.sum()), scatter.sample_size
    has_means = scatter.means.has_coordinates
    note = None if has_means else "From the squared distances between rows."
    bss = Measure("bss", max(scatter.tss - wss, 0.0), sampled, note)
    if scatter.between < 0:
        bss = Measure("bss", None, note=_NOT_EUCLIDEAN)
    bcv = Measure("bcv", _summed_gaps(scatter.anchors), note=None if has_means else _BY_MEDOIDS)
    ratio = Measure("bcv_wcv_ratio", None, note=_NO_SPREAD)
    if len(scatter.sizes) == 1:
        ratio = replace(ratio, note=_why_incomparable(scatter))
    elif wss > 0 and bcv.value is not None:
        ratio = Measure(ratio.name, bcv.value / wss, sampled, bcv.note)
    tss = Measure("tss", scatter.tss, sampled, note)
    return [Measure("wss", wss, sampled, note, scatter.wss), bss, tss, bcv, ratio]


def _summed_gaps(centres: Space) -> float:
    tiles, k = Tiles(centres), centres.n_rows

    def add(start: int, stop: int) -> float:
        gaps = tiles.between(range(start, stop), range(start, k))
        return float(gaps[:, : stop - start].sum() / 2 + gaps[:, stop - start :].sum())

    return sum(map_ranges(add, k, _CENTRES_PER_TASK))


def _silhouette(survey: Survey, sizes: Ints) -> Measure:
    means = survey.cluster_means(survey.silhouettes)
    value = float(np.average(means, weights=sizes))
    return Measure("silhouette", value, survey.sample_size, per_cluster=means)


def _dunn(survey: Survey, k: int) -> Measure:
    diameter = survey.extremes.farthest_own.max()
    if diameter == 0:
        return Measure("dunn", None, survey.sample_size, _NO_SPREAD)
    gaps = np.full(k, np.inf)
    np.minimum.at(gaps, survey.clusters, survey.extremes.nearest_other)
    note = "An upper bound: a sample misses the extreme pairs." if survey.sample_size else None
    return Measure("dunn", float(gaps.min() / diameter), survey.sample_size, note, gaps / diameter)


def _calinski_harabasz(scatter: Scatter) -> Measure:
    within, n, k = float(scatter.within.sum()), int(scatter.sizes.sum()), len(scatter.sizes)
    if within == 0 or scatter.between < 0:
        return Measure("calinski_harabasz", None, note=_NOT_EUCLIDEAN if within else _NO_SPREAD)
    ratio = scatter.between * (n - k) / (within * (k - 1))
    return Measure("calinski_harabasz", ratio, scatter.sample_size)


def _davies_bouldin(scatter: Scatter) -> Measure:
    tiles, radii = Tiles(scatter.means), scatter.radii

    def worst_overlaps(start: int, stop: int) -> Floats:
        gaps = tiles.between(range(start, stop), range(len(radii)))
        np.fill_diagonal(gaps[:, start:], np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            worst: Floats = ((radii[start:stop, None] + radii) / gaps).max(axis=1)
        return worst

    worst = np.concatenate(map_ranges(worst_overlaps, len(radii), _CENTRES_PER_TASK))
    if not np.isfinite(worst).all():
        return Measure("davies_bouldin", None, note="Undefined: two clusters share a centre.")
    note = None if scatter.means.has_coordinates else _BY_MEDOIDS
    return Measure("davies_bouldin", float(worst.mean()), note=note, per_cluster=worst)
