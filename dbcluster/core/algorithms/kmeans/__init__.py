"""k-means, and the nearest-centre search that scoring shares with it."""

from dbcluster.core.algorithms.kmeans.fit import KMEANS
from dbcluster.core.algorithms.kmeans.nearest import nearest_centres

__all__ = ["KMEANS", "nearest_centres"]
