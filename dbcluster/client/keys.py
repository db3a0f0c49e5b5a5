"""The columns behind a run's key."""

import csv
from collections.abc import Container


def key_columns(key: str, columns: Container[str]) -> list[str]:
    """`key` is one of the source's `columns`, or several as `(store, "Item No")`."""
    if key in columns or not key.startswith("("):
        return [key]
    return next(csv.reader([key[1:-1]], skipinitialspace=True))
