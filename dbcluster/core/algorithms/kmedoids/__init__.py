"""k-medoids by FasterPAM, for any distance."""

from dbcluster.core.algorithms.kmedoids.fit import KMEDOIDS

__all__ = ["KMEDOIDS"]
