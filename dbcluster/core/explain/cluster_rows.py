"""The row numbers of each cluster, arranged so that a seeded sample is a slice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.counting import cluster_weights, first_rows_and_sizes
from dbcluster.core.data.weights import NO_WEIGHTS
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import per_row
from dbcluster.runtime.spill import allocate

_SAMPLE_ROWS = 50_000
_LEAST_PER_CLUSTER = 1_000


@dataclass(frozen=True)
class ClusterRows:
    """The k clusters, then the noise as one more, numbered k, which may be empty."""

    labels: Labels  # by row, with k for noise
    sizes: Ints
    rows: Ints  # cluster by cluster, each led by a random sample in random order
    sample_sizes: Ints
    weights: Floats  # by row

    @cached_property
    def masses(self) -> Floats:
        """The summed weights, by cluster."""
        if not len(self.weights):
            return self.sizes.astype(np.float64)
        return cluster_weights(self.labels, self.weights, self.k + 1)

    @cached_property
    def n_counted(self) -> Ints:
        """The rows whose weight is not 0, by cluster."""
        if not len(self.weights) or self.weights.all():
            return self.sizes
        return cluster_weights(self.labels, np.sign(self.weights), self.k + 1).astype(np.int64)

    @property
    def k(self) -> int:
        return len(self.sizes) - 1

    def sample(self, counts: Ints) -> Ints:
        """`counts` random rows of each cluster, cluster by cluster; `sample_sizes` at the most."""
        return _leading_rows(self.rows, self.sizes, counts)


@kernel
def _leading_rows(rows: Ints, sizes: Ints, counts: Ints) -> Ints:
    starts, places = offsets_of(sizes), offsets_of(counts)
    found = np.empty(places[-1], np.int64)
    for cluster, count in enumerate(counts):
        for i in range(count):
            found[places[cluster] + i] = rows[starts[cluster] + i]
    return found


@kernel
def offsets_of(counts: Ints) -> Ints:
    """Where each run of `counts` items starts, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    for i, count in enumerate(counts):
        offsets[i + 1] = offsets[i] + count
    return offsets


def sort_by_cluster(
    labels: Labels, rng: np.random.Generator, weights: Floats = NO_WEIGHTS
) -> ClusterRows:
    k = int(labels.max()) + 1
    with_noise = labels
    if labels.min() < 0:
        with_noise = per_row(lambda chunk: np.where(chunk < 0, k, chunk), labels, dtype=np.int32)
    sizes = first_rows_and_sizes(with_noise, k + 1)[1]
    most = _SAMPLE_ROWS if len(labels) <= _SAMPLE_ROWS else _SAMPLE_ROWS // k
    sample_sizes = np.minimum(sizes, max(most, _LEAST_PER_CLUSTER))
    rows = allocate(len(labels), np.int64)
    _arrange(with_noise, offsets_of(sizes), sample_sizes, rng.random(sample_sizes.sum()), rows)
    return ClusterRows(with_noise, sizes, rows, sample_sizes, weights)


@kernel
def _arrange(labels: Labels, starts: Ints, sample_sizes: Ints, draws: Floats, rows: Ints) -> None:
    """A counting sort, then a partial Fisher-Yates shuffle within each cluster."""
    free = starts.copy()
    for row in range(len(labels)):
        rows[free[labels[row]]] = row
        free[labels[row]] += 1
    drawn = 0
    for cluster in range(len(sample_sizes)):
        for i in range(starts[cluster], starts[cluster] + sample_sizes[cluster]):
            j = i + int(draws[drawn] * (starts[cluster + 1] - i))
            rows[i], rows[j] = rows[j], rows[i]
            drawn += 1
