"""Divisive clustering by splinter average distance (DIANA)."""

from dbcluster.core.algorithms.divisive.diana import begin, memory

__all__ = ["begin", "memory"]
