"""Each row's distance to the centre of its cluster."""

from functools import partial

import numpy as np

from dbcluster.core.data.arrays import Floats, Labels
from dbcluster.core.geometry.space import Space, distance
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import per_row


def distances_to_centres(space: Space, labels: Labels, centres: Floats) -> Floats:
    """NaN for noise."""
    return per_row(partial(_to_centres, space.metric, space.table, centres), space.points, labels)


@kernel
def _to_centres(
    metric: int, table: Floats, centres: Floats, points: Floats, labels: Labels
) -> Floats:
    out = np.empty(len(points))
    for row in range(len(points)):
        label = labels[row]
        out[row] = distance(metric, table, points[row], centres[label]) if label >= 0 else np.nan
    return out
