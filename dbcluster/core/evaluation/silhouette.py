"""The silhouette (Rousseeuw 1987) of one or several labellings, from one pass over the pairs.

A row's silhouette is (b - a) / max(a, b), where a is its mean distance to its own cluster and b its
least mean distance to another. The same pass gathers what the Dunn index needs, and the sums of
squares of spaces that have no coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.evaluation.distance_sums import Extremes, RowGroups, row_bands, summed_distances
from dbcluster.core.evaluation.silhouette_sample import EXACT_ROWS, Sample
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import Sharded
from dbcluster.runtime.threads import map_ranges

_ROWS_PER_TASK = 256
_DASK_BANDS = 64


@dataclass(frozen=True)
class PairSummary:
    """What the pass found for one labelling, by scored row."""

    rows: Ints
    clusters: Labels
    weights: Floats  # of the table's rows that each stands for
    own: Floats  # mean distance to the cluster's other rows; NaN for a lone row
    silhouettes: Floats
    # Only where the space has no coordinates: the mean squared distance to the cluster's
    # other rows, and the sum of those to the other clusters' rows.
    own_squares: Floats
    other_squares: Floats
    extremes: Extremes  # of the first labelling
    sample_size: int | None

    def cluster_means(self, values: Floats) -> Floats:
        totals = np.bincount(self.clusters, values * self.weights)
        means: Floats = totals / np.bincount(self.clusters, self.weights)
        return means


def summarise_pairs(
    space: Space, labellings: Sequence[Labels], sample: Sample, progress: Progress
) -> list[PairSummary]:
    """One summary for each labelling.

    Rows that agree in every labelling form a group. Any cluster is a union of groups, so the summed
    distances to each group serve all the labellings.
    """
    keys = np.array([~sample.scored, *(labels[sample.rows] for labels in labellings)], np.int64)
    order = np.lexsort(keys[::-1])
    keys, rows, weights = keys[:, order], sample.rows[order], sample.weights[order]
    starts, of_row = _runs(np.ascontiguousarray(keys))
    firsts = starts[:-1]
    clusters = np.ascontiguousarray(keys[1:, firsts])
    groups = RowGroups(starts, of_row, clusters[0])

    n_scored = int(np.count_nonzero(sample.scored))
    # A group's rows share one weight, unless the space has weights, which the sums then take in.
    chosen, factors, selves = space.take(rows), weights[firsts], weights
    if space.is_weighted:
        selves = weights - np.maximum(chosen.weights - 1, 0)  # a row's other copies are neighbours
        chosen, factors = chosen._replace(weights=weights), np.ones(len(firsts))
    layout = groups.of_row, clusters, factors, np.add.reduceat(weights, firsts), selves

    def summarise_band(band: range, progress: Progress) -> tuple[Floats, Extremes]:
        powers, extremes = summed_distances(chosen, groups, band, progress)
        found = np.zeros((2, len(clusters), 3, len(band)))
        for sums, out in zip(powers, found, strict=False):
            work = partial(_mean_distances, sums, band.start, *layout, out)
            map_ranges(work, len(band), _ROWS_PER_TASK)
        return found, extremes

    # A pair within a band is measured once, so on one machine the fewer bands the better.
    if isinstance(space.points, Sharded) and n_scored > EXACT_ROWS:
        parts = row_bands(chosen, groups, n_scored, at_least=_DASK_BANDS)
        results = space.points.spread(partial(summarise_band, progress=silent), parts, progress)
    else:
        results = [
            summarise_band(band, part(progress, band.start / n_scored, band.stop / n_scored))
            for band in row_bands(chosen, groups, n_scored, at_least=1)
        ]
    found = np.concatenate([means for means, _ in results], axis=-1)
    extremes = Extremes(*np.concatenate([ends for _, ends in results], axis=-1))

    rows, weights = rows[:n_scored], weights[:n_scored]
    sample_size = None if sample.is_whole else n_scored
    return [
        PairSummary(
            rows, labels[rows], weights, own, _silhouettes(own, other), squares[0], squares[2],
            extremes, sample_size,
        )
        for labels, (own, other, _), squares in zip(labellings, found[0], found[1], strict=True)
    ]  # fmt: skip


@kernel
def _runs(keys: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal columns starts and the last one ends, and each column's run."""
    starts, runs = np.zeros(keys.shape[1] + 1, np.int64), np.zeros(keys.shape[1], np.int64)
    run = 0
    for i in range(keys.shape[1]):
        for line in range(len(keys) if i else 0):
            if keys[line, i] != keys[line, i - 1]:
                run += 1
                break
        runs[i], starts[run + 1] = run, i + 1
    return starts[: run + 2], runs


@kernel
def _silhouettes(own: Floats, other: Floats) -> Floats:
    """0 where it is undefined."""
    found = np.empty(len(own))
    for row in range(len(own)):
        value = (other[row] - own[row]) / max(own[row], other[row])
        found[row] = 0.0 if np.isnan(value) else value
    return found


@kernel
def _mean_distances(
    sums: Floats, first: int, group_of_row: Ints, clusters: Ints, factors: Floats,
    group_masses: Floats, selves: Floats, out: Floats, start: int, stop: int,
) -> None:  # fmt: skip
    """Each row's mean to its own cluster, least mean to another, and sum to all others.

    `factors` weigh the groups' sums. `selves` is the weight that a row's own mean leaves out.
    """
    for labelling in range(len(clusters)):
        labels = clusters[labelling]
        k = 0
        for label in labels:
            k = max(k, label + 1)
        totals, masses = np.zeros((k, stop - start)), np.zeros(k)
        for group in range(len(labels)):
            weight = factors[group]
            masses[labels[group]] += group_masses[group]
            source, target = sums[group, start:stop], totals[labels[group]]
            for j in range(len(source)):
                target[j] += weight * source[j]
        own = out[labelling, 0, start:stop]
        least = out[labelling, 1, start:stop]
        outside = out[labelling, 2, start:stop]
        for j in range(stop - start):
            row = first + start + j
            label = labels[group_of_row[row]]
            others = masses[label] - selves[row]
            own[j] = totals[label, j] / others if others > 0 else np.nan
            totals[label, j], least[j] = -1.0, np.inf
        for label in range(k):
            for j in range(stop - start):
                total = totals[label, j]
                least[j] = min(least[j], total / masses[label] if total >= 0 else np.inf)
                outside[j] += max(total, 0.0)
