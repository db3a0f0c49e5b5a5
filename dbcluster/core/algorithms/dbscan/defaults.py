"""`min_points` and `eps` for a job that leaves them out."""

import numpy as np

from dbcluster.core.arrays import Floats, sample_rows
from dbcluster.core.neighbours.kdtree import KdTree, boxes_help
from dbcluster.core.neighbours.nearest import kth_nearest
from dbcluster.core.space import HAVERSINE, PRECOMPUTED, Space

_SAMPLE_SIZE = 2000


def default_min_points(space: Space) -> int:
    dimensions = 2 if space.metric in (HAVERSINE, PRECOMPUTED) else space.points.shape[1]
    return min(max(2 * dimensions, 5), 20)


def estimate_eps(space: Space, tree: KdTree, min_points: int, seed: int) -> float:
    sample = space.points[sample_rows(space.n_rows, _SAMPLE_SIZE, np.random.default_rng(seed))]
    k = min(max(min_points, 2), space.n_rows)
    _, radii = kth_nearest(tree if boxes_help(space) else space, sample, k)
    return _knee(np.sort(radii)) or 1.0


def _knee(curve: Floats) -> float:
    return float(curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)])
