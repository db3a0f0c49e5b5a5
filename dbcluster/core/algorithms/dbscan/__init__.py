"""DBSCAN: clusters are chains of rows with crowded neighbourhoods, and the rest is noise."""

from dbcluster.core.algorithms.dbscan.dbscan import begin, memory

__all__ = ["begin", "memory"]
