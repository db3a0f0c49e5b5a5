"""Silhouettes of one or several labellings, from one pass over the pairs of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.progress import Progress, part, silent
from dbcluster.core.evaluation.pairs import Cells, Extremes, panels, summed_distances
from dbcluster.core.evaluation.sample import EXACT_ROWS, Sample
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import Sharded
from dbcluster.runtime.threads import map_ranges

_ROWS_PER_TASK = 256
_SHARED_PANELS = 64


@dataclass(frozen=True)
class Survey:
    """What the pass found for one labelling, by scored row."""

    rows: Ints
    clusters: Labels
    weights: Floats  # the rows that each stood for when measured to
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


def survey_pairs(
    space: Space, labellings: Sequence[Labels], sample: Sample, progress: Progress
) -> list[Survey]:
    """Rows that agree in every labelling form a cell, and any cluster is a sum of cells."""
    keys = np.array([~sample.scored, *(labels[sample.rows] for labels in labellings)], np.int64)
    order = np.lexsort(keys[::-1])
    keys, rows, weights = keys[:, order], sample.rows[order], sample.weights[order]
    opens = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
    starts = np.flatnonzero(opens)
    clusters = np.ascontiguousarray(keys[1:, starts])
    cells = Cells(np.append(starts, len(rows)), np.cumsum(opens) - 1, clusters[0])

    n_scored = int(sample.scored.sum())
    chosen, layout = space.take(rows), (cells.starts, cells.of_row, clusters, weights[starts])

    def survey_panel(panel: range, progress: Progress) -> tuple[Floats, Extremes]:
        powers, extremes = summed_distances(chosen, cells, panel, progress)
        found = np.zeros((2, len(clusters), 3, len(panel)))
        for sums, out in zip(powers, found, strict=False):
            work = partial(_mean_distances, sums, panel.start, *layout, out)
            map_ranges(work, len(panel), _ROWS_PER_TASK)
        return found, extremes

    # A pair within a panel is measured once, so on one machine the fewer panels the better.
    if isinstance(space.points, Sharded) and n_scored > EXACT_ROWS:
        parts = panels(chosen, cells, n_scored, at_least=_SHARED_PANELS)
        results = space.points.spread(partial(survey_panel, progress=silent), parts, progress)
    else:
        results = [
            survey_panel(panel, part(progress, panel.start / n_scored, panel.stop / n_scored))
            for panel in panels(chosen, cells, n_scored, at_least=1)
        ]
    found = np.concatenate([means for means, _ in results], axis=-1)
    extremes = Extremes(*np.concatenate([ends for _, ends in results], axis=-1))

    rows, weights = rows[:n_scored], weights[:n_scored]
    sample_size = None if sample.is_whole else n_scored
    return [
        Survey(
            rows, labels[rows], weights, own, _silhouettes(own, other), squares[0], squares[2],
            extremes, sample_size,
        )
        for labels, (own, other, _), squares in zip(labellings, found[0], found[1], strict=True)
    ]  # fmt: skip


def _silhouettes(own: Floats, other: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((other - own) / np.maximum(own, other))


@kernel
def _mean_distances(
    sums: Floats, first: int, starts: Ints, cell_of_row: Ints, clusters: Ints, weights: Floats,
    out: Floats, start: int, stop: int,
) -> None:  # fmt: skip
    """Each row's mean to its own cluster, least mean to another, and sum to all others."""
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
        own = out[labelling, 0, start:stop]
        least = out[labelling, 1, start:stop]
        outside = out[labelling, 2, start:stop]
        for j in range(stop - start):
            cell = cell_of_row[first + start + j]
            label = labels[cell]
            mean = totals[label, j] / (masses[label] - weights[cell])
            own[j] = mean if counts[label] > 1 else np.nan
            totals[label, j], least[j] = -1.0, np.inf
        for label in range(k):
            for j in range(stop - start):
                total = totals[label, j]
                least[j] = min(least[j], total / masses[label] if total >= 0 else np.inf)
                outside[j] += max(total, 0.0)
