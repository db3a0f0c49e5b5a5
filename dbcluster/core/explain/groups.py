"""The rows of each cluster, and seeded samples of them."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.counting import first_rows_and_sizes
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import per_row
from dbcluster.runtime.spill import allocate

_SAMPLE_ROWS = 50_000
_LEAST_PER_GROUP = 1_000


@dataclass(frozen=True)
class Groups:
    """The k clusters, then the noise as group k, which may be empty."""

    of_row: Labels
    sizes: Ints
    rows: Ints  # group by group, each led by a random sample in random order
    sample_sizes: Ints

    @property
    def k(self) -> int:
        return len(self.sizes) - 1

    def sample(self, counts: Ints) -> Ints:
        """`counts` random rows of each group, group by group; `sample_sizes` at the most."""
        skipped = edges(self.sizes - counts)[:-1]
        return self.rows[np.arange(counts.sum()) + np.repeat(skipped, counts)]


def edges(counts: Ints) -> Ints:
    """Where each run of `counts` items starts, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(counts)))


def group_rows(labels: Labels, rng: np.random.Generator) -> Groups:
    k = int(labels.max()) + 1
    of_row = labels
    if labels.min() < 0:
        of_row = per_row(lambda chunk: np.where(chunk < 0, k, chunk), labels, dtype=np.int32)
    sizes = first_rows_and_sizes(of_row, k + 1)[1]
    most = _SAMPLE_ROWS if len(labels) <= _SAMPLE_ROWS else _SAMPLE_ROWS // k
    sample_sizes = np.minimum(sizes, max(most, _LEAST_PER_GROUP))
    rows = allocate(len(labels), np.int64)
    _arrange(of_row, edges(sizes), sample_sizes, rng.random(sample_sizes.sum()), rows)
    return Groups(of_row, sizes, rows, sample_sizes)


@kernel
def _arrange(of_row: Labels, starts: Ints, sample_sizes: Ints, draws: Floats, rows: Ints) -> None:
    """A counting sort, then the first steps of a shuffle within each group."""
    free = starts.copy()
    for row in range(len(of_row)):
        rows[free[of_row[row]]] = row
        free[of_row[row]] += 1
    drawn = 0
    for group in range(len(sample_sizes)):
        for i in range(starts[group], starts[group] + sample_sizes[group]):
            j = i + int(draws[drawn] * (starts[group + 1] - i))
            rows[i], rows[j] = rows[j], rows[i]
            drawn += 1
