"""Self-organising maps, with their units grouped into clusters."""

from dbcluster.core.algorithms.som.fit import SOM

__all__ = ["SOM"]
