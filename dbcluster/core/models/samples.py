"""Some rows of each cluster, and the mean that can stand in for a medoid."""

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.geometry.space import GOWER, Space
from dbcluster.runtime.rowwise import map_rows


def sample_clusters(clustering: Clustering, size: int, seed: int) -> list[Ints]:
    """About `size` rows for each label, and last for the noise, so that NOISE indexes it."""
    labels = clustering.labels
    sizes = np.append(clustering.sizes, len(labels) - clustering.sizes.sum())

    def draw(rows: range, chunk: Labels) -> Ints:
        draws = np.random.default_rng([seed, rows.start]).random(len(rows))
        return rows.start + np.flatnonzero(draws * sizes[chunk] < size)

    rows = np.concatenate(map_rows(draw, range(len(labels)), labels))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    noise, *clusters = np.split(rows, np.searchsorted(labels[rows], np.arange(clustering.k)))
    return [*clusters, noise]


def stand_ins(space: Space, clustering: Clustering, seed: int) -> Floats | None:
    """By label, a centre that is no row's own values. None where the centres are means already.

    A medoid is one person's row, so forgetting that person must put another centre in its place.
    """
    if not clustering.k or (clustering.medoids is None and space.has_coordinates):
        return None
    samples = sample_clusters(clustering, 1000, seed)[:-1]
    return np.array([_mean(space.take(rows)) for rows in samples])


@np.errstate(invalid="ignore")
def _mean(space: Space) -> Floats:
    """Missing values are left out. Under Gower's distance, a category takes its mode."""
    mean = np.nansum(space.points, axis=0) / np.isfinite(space.points).sum(axis=0)
    if space.metric == GOWER:
        for column in np.flatnonzero(space.table[1] * np.isfinite(mean)):
            codes = space.points[:, column]
            mean[column] = np.bincount(codes[np.isfinite(codes)].astype(np.int64)).argmax()
    return mean / (np.linalg.norm(mean) or 1.0) if space.is_spherical else mean
