"""Divisive clustering by splinter average distance (DIANA)."""

from dbcluster.core.algorithms.divisive.fit import begin, memory

__all__ = ["begin", "memory"]
