"""The memory that a job may use."""

from contextlib import suppress
from pathlib import Path

import psutil

from dbcluster.errors import InputError

_limit = float("inf")


def set_limit(limit: int) -> None:
    global _limit
    _limit = limit


def default_limit() -> int:
    """Four fifths of the machine's memory, or of the container's."""
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # no cgroup, or "max"
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total * 4 // 5


def require(n_bytes: float, work: str, remedy: str) -> None:
    """Refuse `work` unless there is room for `n_bytes` more."""
    need = psutil.Process().memory_info().rss + n_bytes
    if need > _limit:
        raise InputError(
            f"{work} needs about {readable(need)} of memory, over the worker's limit of "
            f"{readable(_limit)}. {remedy}, or raise the worker's --memory-limit."
        )


def readable(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
