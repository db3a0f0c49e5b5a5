"""What each algorithm can do, in one record. No other code, in Python or SQL, tests its name.

`migrate` installs the records for the insert-time checks and the views. An algorithm's code is
imported only when it runs, so that reading its record does not load the compiler.
"""

from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, get_args

from dbcluster.options import Distance

if TYPE_CHECKING:
    from dbcluster.core.algorithms.clustering import Clusterer, Problem
    from dbcluster.core.data.progress import Progress

EVERY_DISTANCE = get_args(Distance)
DISTANCES_WITH_MEANS = ("euclidean", "cosine", "haversine")


@dataclass(frozen=True)
class FitTime:
    """Roughly how long one fit takes on two cores, as a power law.

    It is `seconds` for 100,000 rows, 10 columns and k = 10, and grows with each by its power.
    It applies to jobs that have these `options`, and at most `max_columns`.
    """

    seconds: float
    row_power: float = 1
    column_power: float = 1
    k_power: float = 0
    unit_power: float = 0  # of the units in the option "grid", from 400
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    max_columns: int | None = None


_EUCLIDEAN = {"distance": "euclidean"}


@dataclass(frozen=True)
class Algorithm:
    title: str  # as the subject of a sentence
    module: str  # which has the functions `begin` and `memory`, unless it compares methods
    distances: tuple[str, ...]
    options: tuple[str, ...] = ()  # its own, besides those that every fit takes
    inits: tuple[str, ...] = ()  # what the option "init" may be; "keys" stands for an array
    takes_k: bool = True
    finds_k: bool = False  # given no k it finds one itself, so none are tried for it
    has_noise: bool = False  # it may leave rows in no cluster, and those are its outliers
    has_medoids: bool = False  # its centres are rows of the source
    builds_tree: bool = False
    finds_any_shape: bool = False  # so the silhouette undervalues its clusters
    minimises_wss: bool = False  # so plain k-means can stand in for it on resampled rows
    has_likelihood: bool = False  # its fits give the measure "bic", by which k can be chosen
    samples: bool = False  # it takes the option "sample"
    weighs_rows: bool = False  # it heeds its space's weights, and takes the option "row_weight"
    streams: bool = False  # it only passes over chunks of rows, so it can run on Dask
    predicts: bool = False  # its labeller is small enough for predict() in SQL
    compares_methods: bool = False  # its job becomes one of whichever method it finds best
    shared_work: float = 0.0  # the part of a fit's time that `begin` takes
    fit_times: tuple[FitTime, ...] = (FitTime(1),)  # the first that applies counts

    def begin(self, problem: "Problem", progress: "Progress") -> "Clusterer":
        """Do the work that every k shares, such as building the tree."""
        return self.load().begin(problem, progress)

    def memory(self, problem: "Problem", k: int) -> int:
        """Bytes that a fit needs beyond its points, for the largest k that it will be asked."""
        return self.load().memory(problem, k)

    def load(self) -> ModuleType:
        return import_module(self.module)

    @property
    def sweeps_k(self) -> bool:
        """Whether several k are tried for a job that gives none."""
        return self.takes_k and not self.finds_k

    def heeds(self, option: str) -> bool:
        """Whether it takes this option, of those that not every fit takes."""
        by_trait = {
            "k_range": self.sweeps_k,
            "k_by": self.sweeps_k and not self.compares_methods,
            "sample": self.samples,
            "row_weight": self.weighs_rows,
            "init": bool(self.inits),
        }
        return by_trait.get(option, option in self.options)


KMEANS = Algorithm(
    title="K-means",
    module="dbcluster.core.algorithms.kmeans",
    distances=DISTANCES_WITH_MEANS,
    options=("restarts", "max_iter", "tol", "stop", "size"),
    inits=("auto", "kmeans++", "random", "keys"),
    minimises_wss=True,
    weighs_rows=True,
    streams=True,
    predicts=True,
    fit_times=(FitTime(0.015, row_power=0.7, column_power=0.7, k_power=0.9),),
)
KMEDOIDS = Algorithm(
    title="K-medoids",
    module="dbcluster.core.algorithms.kmedoids",
    distances=EVERY_DISTANCE,
    options=("restarts", "max_iter", "tol", "stop"),
    inits=KMEANS.inits,
    has_medoids=True,
    weighs_rows=True,
    samples=True,
    predicts=True,
    shared_work=0.1,
    fit_times=(FitTime(0.1, row_power=0.3, column_power=0.5, k_power=0.9),),
)
AGGLOMERATIVE = Algorithm(
    title="Agglomerative clustering",
    module="dbcluster.core.algorithms.agglomerative",
    distances=EVERY_DISTANCE,
    options=("linkage",),
    builds_tree=True,
    samples=True,
    shared_work=0.95,
    fit_times=(
        FitTime(0.1, 1.1, 0.5, options={"linkage": "single"} | _EUCLIDEAN, max_columns=4),
        FitTime(0.1, 1.1, 0.5, options={"linkage": "single", "distance": "haversine"}),
        FitTime(6, 2, 0.5, options={"linkage": "single"}),
        FitTime(45, 2, 0.3, options={"linkage": "average"}),
        FitTime(45, 2, 0.3, options={"linkage": "complete"}),
        FitTime(9, 2, 0.8, options=_EUCLIDEAN),  # ward or centroid
        FitTime(45, 2, 0.3),
    ),
)
DIVISIVE = Algorithm(
    title="Divisive clustering",
    module="dbcluster.core.algorithms.divisive",
    distances=EVERY_DISTANCE,
    builds_tree=True,
    samples=True,
    shared_work=0.95,
    fit_times=(FitTime(16, row_power=2, column_power=0.6),),
)
SOM = Algorithm(
    title="A self-organising map",
    module="dbcluster.core.algorithms.som",
    distances=DISTANCES_WITH_MEANS,
    options=("grid", "topology", "neighborhood", "epochs", "learning_rate"),
    inits=("auto", "pca", "random"),
    predicts=True,
    shared_work=0.9,
    fit_times=(FitTime(0.15, row_power=0.7, column_power=0.8, unit_power=1.3),),
)
DBSCAN = Algorithm(
    title="DBSCAN",
    module="dbcluster.core.algorithms.dbscan",
    distances=EVERY_DISTANCE,
    options=("eps", "min_points"),
    takes_k=False,
    weighs_rows=True,
    has_noise=True,
    finds_any_shape=True,
    samples=True,
    fit_times=(
        FitTime(20, 2, 1, options={"distance": "gower"}),
        FitTime(0.1, 1.1, 0.5, max_columns=4),
        FitTime(1, 1.7, 0.8),
    ),
)
HDBSCAN = Algorithm(
    title="HDBSCAN",
    module="dbcluster.core.algorithms.hdbscan",
    distances=EVERY_DISTANCE,
    options=("min_cluster_size", "min_points"),
    finds_k=True,
    has_noise=True,
    finds_any_shape=True,
    samples=True,
    shared_work=0.85,
    fit_times=(
        FitTime(0.1, 1.1, 0.5, max_columns=4),
        FitTime(0.1, 1.1, 0.5, options={"distance": "haversine"}),
        FitTime(0.9, 1.6, 2.5, max_columns=12),
        FitTime(12, 2, 0.5),
    ),
)
MIXTURE = Algorithm(
    title="A Gaussian mixture",
    module="dbcluster.core.algorithms.mixture",
    distances=("euclidean",),
    options=("covariance", "restarts", "max_iter", "tol"),
    has_likelihood=True,
    weighs_rows=True,
    samples=True,
    streams=True,
    predicts=True,
    fit_times=(FitTime(0.15, row_power=0.7, column_power=1.2, k_power=1),),
)
AUTO = Algorithm(
    title="The best of several methods",
    module="dbcluster.core.evaluation.choose_method",
    distances=EVERY_DISTANCE,
    samples=True,
    weighs_rows=True,
    compares_methods=True,
    shared_work=1,
    fit_times=(FitTime(0.5, row_power=0.3, column_power=0.3),),
)

# By the name that a job gives.
ALGORITHMS = {
    "kmeans": KMEANS,
    "kmedoids": KMEDOIDS,
    "agglomerative": AGGLOMERATIVE,
    "divisive": DIVISIVE,
    "som": SOM,
    "dbscan": DBSCAN,
    "hdbscan": HDBSCAN,
    "mixture": MIXTURE,
    "auto": AUTO,
}
