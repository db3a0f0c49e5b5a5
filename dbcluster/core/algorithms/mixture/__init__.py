"""Gaussian mixtures by EM, with a probability for each row."""

from dbcluster.core.algorithms.mixture.fit import begin, memory

__all__ = ["begin", "memory"]
