"""Silhouettes of one or several labellings, from one pass over the pairs of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dbcluster.core.arrays import Floats, Ints, Labels
from dbcluster.core.evaluation.pairs import Cells, Tally, summed_distances
from dbcluster.core.evaluation.sample import Sample
from dbcluster.core.progress import Progress
from dbcluster.core.space import Space
from dbcluster.jit import kernel
from dbcluster.threads import map_ranges

_ROWS_PER_TASK = 256


@dataclass(frozen=True)
class Survey:
    """What the pass found. Arrays are by scored row, after a first axis of labellings."""

    rows: Ints
    weights: Floats  # the rows that each stood for when measured to
    own: Floats  # mean distance to the cluster's other rows; NaN for a lone row
    silhouettes: Floats
    tally: Tally  # of the first labelling
    sample_size: int | None


def survey_pairs(
    space: Space, labellings: Sequence[Labels], sample: Sample, progress: Progress
) -> Survey:
    """Rows that agree in every labelling form a cell, and any cluster is a sum of cells."""
    keys = np.array([~sample.scored, *(labels[sample.rows] for labels in labellings)], np.int64)
    order = np.lexsort(keys[::-1])
    keys, rows, weights = keys[:, order], sample.rows[order], sample.weights[order]
    opens = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
    starts = np.flatnonzero(opens)
    clusters = np.ascontiguousarray(keys[1:, starts])
    cells = Cells(np.append(starts, len(rows)), np.cumsum(opens) - 1, clusters[0], weights[starts])

    n_scored = int(sample.scored.sum())
    tally = Tally.empty(n_scored)
    own, other = np.empty((2, len(labellings), n_scored))
    for first, sums in summed_distances(space.take(rows), cells, n_scored, tally, progress):
        work = partial(
            _mean_distances, sums, first, cells.starts, cells.of_row, clusters, cells.weights,
            own, other,
        )  # fmt: skip
        map_ranges(work, sums.shape[1], _ROWS_PER_TASK)

    with np.errstate(invalid="ignore"):
        silhouettes = np.nan_to_num((other - own) / np.maximum(own, other))
    sample_size = None if sample.is_whole else n_scored
    return Survey(rows[:n_scored], weights[:n_scored], own, silhouettes, tally, sample_size)


def cluster_means(values: Floats, clusters: Labels, weights: Floats) -> Floats:
    means: Floats = np.bincount(clusters, values * weights) / np.bincount(clusters, weights)
    return means


@kernel
def _mean_distances(
    sums: Floats, first: int, starts: Ints, cell_of_row: Ints, clusters: Ints, weights: Floats,
    own: Floats, other: Floats, start: int, stop: int,
) -> None:  # fmt: skip
    """Each row's mean distance to its own cluster, and the least to another."""
    for labelling in range(len(clusters)):
        labels = clusters[labelling]
        k = 0
        for label in labels:
            k = max(k, label + 1)
        totals, masses, counts = np.zeros((k, stop - start)), np.zeros(k), np.zeros(k)
        for cell in range(len(labels)):
            size, weight = starts[cell + 1] - starts[cell], weights[cell]
            counts[labels[cell]] += size
            masses[labels[cell]] += size * weight
            source, target = sums[cell, start:stop], totals[labels[cell]]
            for j in range(len(source)):
                target[j] += weight * source[j]
        least = other[labelling, first + start : first + stop]
        for j in range(stop - start):
            cell = cell_of_row[first + start + j]
            label = labels[cell]
            mean = totals[label, j] / (masses[label] - weights[cell])
            own[labelling, first + start + j] = mean if counts[label] > 1 else np.nan
            totals[label, j] = least[j] = np.inf
        for label in range(k):
            for j in range(stop - start):
                least[j] = min(least[j], totals[label, j] / masses[label])
