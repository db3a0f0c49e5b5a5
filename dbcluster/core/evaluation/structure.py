"""Whether a run's clusters are more than a division of structureless data."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.sampling import shuffled_rows
from dbcluster.core.evaluation.cluster_tendency import (
    categories_go_together,
    distances_to_others,
    falls_apart,
    has_close_neighbours,
    hopkins,
)
from dbcluster.core.evaluation.flat_coordinates import flat_points, smoothed
from dbcluster.core.evaluation.multimodality import is_multimodal
from dbcluster.core.geometry.space import GOWER, PRECOMPUTED, Space
from dbcluster.options import Options

_SAMPLE_ROWS = 4000
_SAMPLE_VALUES = 1_500_000
_NEIGHBOUR_VALUES = 250_000
_PROBES = 100
_WIDE_COLUMNS = 24
_ROWS_PER_CENTRE = 400
_APART_ROWS = 300
_TINY_TABLE = 12  # rows, up to which a cluster of one or two counts

_NO_GROUPS = (
    "The clusters are no better than those of structureless data, such as uniform noise or one "
    "blob: their borders are arbitrary. Try other features, scaling or another algorithm."
)
_ONE_GROUP = (
    "The run found fewer than two clusters, which is no better than for structureless data. "
    "Try another k or eps, or other features."
)
_HOPKINS_NOTES = {
    GOWER: "Of the numeric features.",
    PRECOMPUTED: "Of coordinates recovered from the distances.",
}


@dataclass(frozen=True)
class Structure:
    measures: tuple[Measure, ...]
    cautions: tuple[Caution, ...]


def assess_structure(space: Space, clustering: Clustering, options: Options) -> Structure:
    rng = np.random.default_rng(options.seed)
    size = int(np.clip(_SAMPLE_VALUES // space.points.shape[1], 1000, _SAMPLE_ROWS))
    rows = shuffled_rows(space.n_rows, size, rng)
    points = flat_points(space, rows)
    measures = (_hopkins(space, points, rng),)
    if clustering.k < 2:
        return Structure(measures, (Caution("weak_structure", _ONE_GROUP),))

    labels, sizes = clustering.labels, clustering.sizes
    is_real = _stand_apart(space, labels, sizes, rows) or (
        _follow_neighbours(space, labels, sizes, rows)
        and _has_groups(space, labels, rows, smoothed(points, rng), rng)
    )
    return Structure(measures, () if is_real else (Caution("weak_structure", _NO_GROUPS),))


def _has_groups(
    space: Space, labels: Labels, rows: Ints, points: Floats, rng: np.random.Generator
) -> bool:
    if space.metric == GOWER and categories_go_together(space.take(rows), rng):
        return True
    if not points.any():
        return False
    if has_close_neighbours(points, rng) or falls_apart(points):
        return True
    if space.has_coordinates and points.shape[1] > _WIDE_COLUMNS:
        # The error of a centre grows with the columns, so these take rows beyond the sample.
        size = len(rows) + _ROWS_PER_CENTRE * int(labels.max())
        return is_multimodal(space.points, labels, shuffled_rows(space.n_rows, size, rng))
    return is_multimodal(points, labels[rows], np.arange(len(rows)))


def _neighbour_rows(n_columns: int) -> int:
    return int(np.clip(_NEIGHBOUR_VALUES // max(1, n_columns), 500, 2000))


def _hopkins(space: Space, points: Floats, rng: np.random.Generator) -> Measure:
    points = points[: _neighbour_rows(points.shape[1])]
    if len(points) < 3 or not np.ptp(points, axis=0).any():
        return Measure("hopkins", None, note="Needs three rows and a numeric feature that varies.")
    value = hopkins(points, min(_PROBES, len(points)), rng)
    sample_size = len(points) if len(points) < space.n_rows else None
    return Measure("hopkins", value, sample_size, _HOPKINS_NOTES.get(space.metric))


def _stand_apart(space: Space, labels: Labels, sizes: Ints, rows: Ints) -> bool:
    """Whether every gap between clusters exceeds every diameter, which few rows can show."""
    if 2 * sizes.sum() < len(labels) or sizes.max() == 1:
        return False
    if len(labels) > _TINY_TABLE and np.sort(sizes)[-2] < 3:
        return False
    rows = rows[labels[rows] != NOISE][:_APART_ROWS]
    second = np.flatnonzero(labels == np.argsort(sizes)[-2])[:3]  # may be too small to be drawn
    rows = np.union1d(rows, np.append(second, np.argmax(labels == np.argsort(sizes)[-1])))
    clusters = labels[rows]
    if len(labels) > _TINY_TABLE and len(rows) < 3 * len(np.unique(clusters)):
        return False
    between, same = distances_to_others(space.take(rows), len(rows)), clusters[:, None] == clusters
    np.fill_diagonal(between, 0.0)
    return bool(between[~same].min() > between[same].max())


def _follow_neighbours(space: Space, labels: Labels, sizes: Ints, rows: Ints) -> bool:
    """Whether nearest neighbours share a cluster more often than under shuffled labels."""
    chance = float(((sizes / sizes.sum()) ** 2).sum())
    rows = rows[labels[rows] != NOISE][: _neighbour_rows(space.points.shape[1])]
    if len(rows) < 2 or chance > 0.995:
        return False
    nearest = distances_to_others(space.take(rows), _PROBES).argmin(axis=1)
    agreement = np.mean(labels[rows[nearest]] == labels[rows[: len(nearest)]])
    error = np.sqrt(chance * (1 - chance) / len(nearest))
    return bool(agreement - chance > min(3 * error, 0.4 * (1 - chance)))
