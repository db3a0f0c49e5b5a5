"""DBSCAN: clusters are chains of rows with crowded neighbourhoods, and the rest is noise."""

from dbcluster.core.algorithms.dbscan.fit import DBSCAN

__all__ = ["DBSCAN"]
