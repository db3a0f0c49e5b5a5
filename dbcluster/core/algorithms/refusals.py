"""The inputs that several algorithms refuse."""

from dbcluster.core.algorithms.clustering import Problem
from dbcluster.errors import InputError


def require_usable_init(problem: Problem) -> None:
    if problem.options.init == "pca":
        raise InputError(
            'init "pca" is for som only. Use "auto", "kmeans++", "random" or an array of keys.'
        )


def require_key_per_cluster(problem: Problem, k: int) -> None:
    if problem.start_rows is not None and len(problem.start_rows) != k:
        raise InputError(
            f"k is {k}, so init needs {k} keys, not {len(problem.start_rows)}. "
            "Give one key per cluster."
        )


def require_distinct_rows(count: int, k: int) -> None:
    if count < k:
        raise InputError(
            f"k is {k}, but the features have only {count} distinct row{'s' * (count != 1)}. "
            f"Lower k to {count}, or add features that tell the rows apart."
        )
