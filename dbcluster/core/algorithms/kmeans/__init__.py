"""k-means, and the nearest-centre search that scoring shares with it."""

from dbcluster.core.algorithms.kmeans.fit import begin, memory
from dbcluster.core.algorithms.kmeans.nearest_centre import NearestCentre, nearest_centres

__all__ = ["NearestCentre", "begin", "memory", "nearest_centres"]
