"""Each algorithm, under the name that a job gives."""

from dbcluster.core.algorithms.agglomerative import AGGLOMERATIVE
from dbcluster.core.algorithms.dbscan import DBSCAN
from dbcluster.core.algorithms.divisive import DIVISIVE
from dbcluster.core.algorithms.kmeans import KMEANS
from dbcluster.core.algorithms.kmedoids import KMEDOIDS
from dbcluster.core.algorithms.som import SOM

ALGORITHMS = {
    "kmeans": KMEANS,
    "kmedoids": KMEDOIDS,
    "agglomerative": AGGLOMERATIVE,
    "divisive": DIVISIVE,
    "som": SOM,
    "dbscan": DBSCAN,
}
