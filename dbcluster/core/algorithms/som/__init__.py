"""Self-organising maps, with their units grouped into clusters."""

from dbcluster.core.algorithms.som.fit import begin, memory

__all__ = ["begin", "memory"]
