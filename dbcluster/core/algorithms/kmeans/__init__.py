"""k-means, and the nearest-centre search that scoring shares with it."""

from dbcluster.core.algorithms.clustering import Clusterer, Problem
from dbcluster.core.algorithms.kmeans import fit as plain_fit
from dbcluster.core.algorithms.kmeans.bounded import fit as bounded_fit
from dbcluster.core.algorithms.kmeans.nearest_centre import NearestCentre, nearest_centres
from dbcluster.core.data.progress import Progress

__all__ = ["NearestCentre", "begin", "memory", "nearest_centres"]


def begin(problem: Problem, progress: Progress) -> Clusterer:
    return (bounded_fit.begin if problem.options.size else plain_fit.begin)(problem, progress)


def memory(problem: Problem, k: int) -> int:
    return (bounded_fit.memory if problem.options.size else plain_fit.memory)(problem, k)
