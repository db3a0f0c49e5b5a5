"""A whole algorithm in one file: bands of equal count along the first feature."""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.algorithms.labellers import Labeller


@dataclass(frozen=True)
class Bands(Labeller, rule="bands"):
    """Each anchor is the lowest row of its band, which no nearest-anchor rule would mimic."""

    def label(self, space):
        return self.labels[np.searchsorted(self.anchors[1:, 0], space.points[:, 0], side="right")]


def begin(problem, progress):
    points = problem.space.points
    ascending = points[np.argsort(points[:, 0])]

    def cluster(k, progress):
        labeller = Bands(ascending[np.arange(k) * len(points) // k], np.arange(k, dtype=np.int32))
        return Clustering(labeller.label(problem.space), labeller)

    return cluster


def memory(problem, k):
    return problem.space.points.nbytes
