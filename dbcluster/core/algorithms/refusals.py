"""The input that several algorithms refuse."""

from dbcluster.errors import UnreachableKError


def require_distinct_rows(count: int, k: int) -> None:
    if count < k:
        raise UnreachableKError(
            f"k is {k}, but the features have only {count} distinct row{'s' * (count != 1)}. "
            f"Lower k to {count}, or add features that tell the rows apart."
        )
