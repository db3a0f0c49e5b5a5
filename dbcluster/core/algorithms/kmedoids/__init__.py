"""k-medoids by FasterPAM, for any distance."""

from dbcluster.core.algorithms.kmedoids.fit import begin, memory

__all__ = ["begin", "memory"]
