"""Divisive clustering by splinter average distance (DIANA)."""

from dbcluster.core.algorithms.divisive.fit import DIVISIVE

__all__ = ["DIVISIVE"]
