"""Agglomerative clustering: merge the two closest clusters until one is left."""

from dbcluster.core.algorithms.agglomerative.agglomerative import begin, memory

__all__ = ["begin", "memory"]
