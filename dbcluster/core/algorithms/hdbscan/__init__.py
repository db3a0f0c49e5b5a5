"""HDBSCAN: clusters of any shape and density, from a hierarchy of DBSCAN at every radius."""

from dbcluster.core.algorithms.hdbscan.hdbscan import begin, memory

__all__ = ["begin", "memory"]
