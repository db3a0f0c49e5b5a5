"""Builds the matrix of given distances from a table of pairs."""

from collections.abc import Callable

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.geometry.space import Space, given_distances
from dbcluster.errors import InputError


def space_from_pairs(
    first: Ints, second: Ints, distances: Floats, n_rows: int, key_of: Callable[[int], str]
) -> Space:
    """Each pair of rows must be there in one order or both; a row with itself may be."""

    def refuse(bad: Bools, problem: str, remedy: str) -> None:
        if bad.any():
            at = int(bad.argmax())
            pair = f"{key_of(first[at])} and {key_of(second[at])}"
            raise InputError(f"the distance between {pair} {problem}. {remedy}")

    refuse(~np.isfinite(distances), "is missing (NULL, NaN or infinite)", "Give every pair one.")
    refuse(distances < 0, "is negative", "Give distances of 0 or more.")
    refuse((first == second) & (distances > 0), "is not 0", "Give distances, not similarities.")

    low, high = np.minimum(first, second), np.maximum(first, second)
    _require_every_pair(low, high, n_rows, key_of)
    matrix = np.zeros((n_rows, n_rows))
    np.maximum.at(matrix, (low, high), distances)
    largest = matrix[low, high]
    refuse(distances < largest * (1 - 1e-9), "is given twice, with different values", "Keep one.")
    matrix[high, low] = largest
    return given_distances(matrix)


def _require_every_pair(low: Ints, high: Ints, n_rows: int, key_of: Callable[[int], str]) -> None:
    """Checked without the matrix, which a sparse table of many keys would make huge."""
    numbers = (high * (high - 1) // 2 + low)[low < high]
    seen = np.zeros(len(numbers) + 1, np.bool_)
    seen[numbers[numbers < len(seen)]] = True
    if (absent := int(seen.argmin())) < n_rows * (n_rows - 1) // 2:
        row = int((1 + np.sqrt(1 + 8 * absent)) / 2)
        raise InputError(
            f"the distance between {key_of(absent - row * (row - 1) // 2)} and {key_of(row)} is "
            "missing. Give every pair, in one order or both."
        )
