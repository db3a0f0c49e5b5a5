"""The verdict on a run's clusters, in the three kinds of Dolnicar and Leisch (2010).

They are natural where thin regions part them. They are reproducible where there are no such gaps,
but the features depend on each other and the cut repeats on resampled rows. Otherwise they are
arbitrary.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dbcluster.algorithms import Algorithm
from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.algorithms.kmeans.quick_kmeans import quick_kmeans
from dbcluster.core.data.arrays import NOISE, Ints, Labels
from dbcluster.core.data.counting import cluster_weights, count_clusters, first_rows_and_sizes
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.evaluation.distance_tiles import DistanceTiles
from dbcluster.core.evaluation.flat_sample import FlatSample
from dbcluster.core.evaluation.hopkins import measure_hopkins
from dbcluster.core.evaluation.neighbour_graph import NeighbourGraph
from dbcluster.core.evaluation.reproducibility import dependence, reproducibility
from dbcluster.core.evaluation.separation import measure_separation
from dbcluster.core.evaluation.stability import refit_options
from dbcluster.core.geometry.neighbours.nearest import nearest_rows
from dbcluster.core.geometry.space import Space
from dbcluster.options import Options

Verdict = Literal["natural", "reproducible", "arbitrary"]

_MOST_CLUSTERS = 100  # that one sample can judge
_NEARLY_ALL = 0.95
_LEAST_REPRODUCIBILITY = 0.5
_SOME_BORDERS = 0.25  # the share of them that are clear where natural groups were cut in pieces
_FEWER_LINKS = 1.75
_DEPENDENCE_K = 8  # more clusters cost more, and show no more

_ONE_GROUP = "The run found fewer than two clusters. Try another k or eps, or other features."
_NEARLY_ONE_GROUP = (
    "One cluster holds nearly all the rows, and the rest are outliers rather than groups. Try "
    "another algorithm, or leave the far rows out."
)
_INDEPENDENT = (
    "No gaps part the clusters, and the features do not go together, so the borders are arbitrary: "
    "shuffled data can be cut just as well. Use the clusters only as convenient bands, or try "
    "other features."
)
_ONE_FEATURE = (
    "The clusters rest on a single feature that has no gaps, so they are just bands of it. To "
    "cluster on more, such as flags and categories, name the features."
)
_NOT_REPEATED = (
    "No gaps part the clusters, and resampled rows are cut in other places, so the borders are "
    "arbitrary. Try fewer clusters, other features or another algorithm."
)


@dataclass(frozen=True)
class Structure:
    verdict: Verdict
    measures: tuple[Measure, ...]
    cautions: tuple[Caution, ...] = ()


def assess_structure(
    space: Space, clustering: Clustering, options: Options, algorithm: Algorithm | None = None
) -> Structure:
    """`algorithm` is the one that made the clusters, where it can be run again."""
    sample = FlatSample.draw(space, options.seed)
    measures = [measure_hopkins(sample, space.n_rows)]

    def arbitrary(message: str) -> Structure:
        return Structure("arbitrary", tuple(measures), (Caution("weak_structure", message),))

    if clustering.k < 2:
        return arbitrary(_ONE_GROUP)
    sizes = cluster_weights(clustering.labels, space.weights, clustering.k)
    if len(sizes) > _MOST_CLUSTERS and 2 * np.sort(sizes)[-_MOST_CLUSTERS:].sum() < sizes.sum():
        sample = FlatSample.draw(
            space, options.seed, _rows_of_one_region(space, clustering, sample)
        )
    labels = clustering.labels[sample.rows]
    size = len(labels) if len(labels) < space.n_rows else None

    separation = measure_separation(sample, labels)
    measures.append(Measure("separation", separation.evidence, size))
    if separation.is_natural:
        return Structure("natural", tuple(measures))
    k = count_clusters(labels)
    if k < 2 or sizes.max() > _NEARLY_ALL * sizes.sum():
        return arbitrary(_NEARLY_ONE_GROUP)
    if algorithm and algorithm.finds_any_shape and _follow_narrow_gaps(sample, labels):
        return Structure("natural", tuple(measures))

    has_gaps = separation.n_clear > _SOME_BORDERS * len(separation.borders)
    are_related = has_gaps or dependence(sample, min(k, _DEPENDENCE_K)) > 0
    is_one_category = len(sample.features) > 1 and not sample.features.any()
    if _are_copies(sample, labels) and (are_related or k == 2 or is_one_category):
        return Structure("natural", tuple(measures))
    if not are_related:
        return arbitrary(_ONE_FEATURE if sample.points.shape[1] == 1 else _INDEPENDENT)
    if k > 2 * _MOST_CLUSTERS:  # then most are specks beside a few large ones
        largest = np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]
        labels, algorithm = np.where(np.isin(labels, largest), labels, np.int32(NOISE)), None
    options = refit_options(options, clustering, 1.0, options.seed)
    [repeat] = reproducibility(sample, [labels], algorithm, options)
    measures.append(Measure("reproducibility", repeat, size))
    if repeat < _LEAST_REPRODUCIBILITY:
        return arbitrary(_NOT_REPEATED)
    return Structure("reproducible", tuple(measures))


def _follow_narrow_gaps(sample: FlatSample, labels: Labels) -> bool:
    """Whether the borders cut far fewer links between neighbours than those of k-means do."""
    space, is_member = sample.space, labels != NOISE
    used, own = np.unique(labels[is_member], return_inverse=True)
    k = len(used)
    if k > _MOST_CLUSTERS or sample.points.shape[1] == 1:  # on a line, chance makes deep gaps
        return False
    # Noise joins its nearest cluster, or its removal alone would part the clusters.
    filled = own.astype(np.int32)[nearest_rows(space.take(is_member), space.points)[0]]
    plain = quick_kmeans(sample.narrow_points, k, 2, np.random.default_rng(sample.seed))[0]
    graph = NeighbourGraph(space, sample.seed)
    cut, plain_cut = (
        graph.normalised_cut(each, weighted=True) / k + graph.negligible for each in (filled, plain)
    )
    return _FEWER_LINKS * cut < plain_cut


def _are_copies(sample: FlatSample, labels: Labels) -> bool:
    """Whether the clusters differ, and each is one row that comes several times."""
    firsts, sizes = first_rows_and_sizes(labels, int(labels.max()) + 1)
    points, members = sample.points, labels != NOISE
    if not points.any() or np.median(sizes) < 2:
        return False
    return bool((points[members] == points[firsts[labels[members]]]).all())


def _rows_of_one_region(space: Space, clustering: Clustering, sample: FlatSample) -> Ints:
    """The clusters around a random row, as a sample of all would hold too few of each."""
    firsts, _ = first_rows_and_sizes(clustering.labels, clustering.k)
    members = space.take(np.append(sample.rows[0], firsts))
    away = DistanceTiles(members).between(range(1), range(1, members.n_rows))[0]
    is_near = np.zeros(clustering.k + 1, bool)  # the last is for noise
    is_near[np.argsort(away, kind="stable")[:_MOST_CLUSTERS]] = True
    return np.flatnonzero(is_near[clustering.labels])
