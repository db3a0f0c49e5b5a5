"""The Hopkins statistic (Hopkins and Skellam 1954): how far the rows are from uniform noise.

It is u / (u + w), where u sums the distances to the nearest row from uniform points in the bounding
box, and w those from as many rows. So it is 0.5 for uniform data, and near 1 for a nearly empty
box.
"""

import numpy as np

from dbcluster.core.data.findings import Measure
from dbcluster.core.data.sampling import generator
from dbcluster.core.evaluation.distance_tiles import DistanceTiles
from dbcluster.core.evaluation.flat_sample import FlatSample
from dbcluster.core.geometry.space import GOWER, PRECOMPUTED, Space

_PROBES = 100
_LEAST_ROWS, _MOST_ROWS, _MOST_VALUES = 500, 2000, 250_000
_NOTES = {
    GOWER: "Of the numeric features.",
    PRECOMPUTED: "Of coordinates recovered from the distances.",
}


def measure_hopkins(sample: FlatSample, n_rows: int) -> Measure:
    """`n_rows` is the whole table's."""
    size = min(max(_MOST_VALUES // max(1, sample.numbers.shape[1]), _LEAST_ROWS), _MOST_ROWS)
    columns = sample.numbers[:size].T.copy()
    lows, highs = columns.min(axis=1), columns.max(axis=1)
    if (n_points := columns.shape[1]) < 3 or not np.count_nonzero(highs - lows):
        return Measure("hopkins", None, note="Needs three rows and a numeric feature that varies.")
    n_probes, rng = min(_PROBES, n_points), generator(sample.seed, 1)
    probes = lows + (highs - lows) * rng.random((n_probes, len(columns)))
    both = np.concatenate([probes, sample.numbers[:size]])
    both /= np.maximum(-lows, highs).max()  # the ratio has no unit, and squares stay in range
    between = DistanceTiles(Space(both)).between(range(2 * n_probes), range(n_probes, len(both)))
    np.fill_diagonal(between[n_probes:], np.inf)
    nearest = between.min(axis=1)
    value = float(nearest[:n_probes].sum() / nearest.sum())
    sample_size = n_points if n_points < n_rows else None
    return Measure("hopkins", value, sample_size, _NOTES.get(sample.space.metric))
