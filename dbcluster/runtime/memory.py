"""The memory that a job may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from dbcluster.errors import InputError

_NEGLIGIBLE_SHARE = 0.01

_limit = float("inf")


def set_limit(n_bytes: float) -> None:
    global _limit
    _limit = n_bytes


def limit() -> float:
    return _limit


def default_limit() -> int:
    """Four fifths of the machine's memory, or of the container's."""
    return min([psutil.virtual_memory().total, *cgroup_limits()]) * 4 // 5


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limits of this process's control group, and of each group above it."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        # In a container, the mount's top may itself be the group that the host knows by this path.
        path = Path(group.lstrip("/"))
        for folder in (path, *path.parents):
            with suppress(OSError, ValueError):  # no such group, or "max"
                yield int((mount / folder / name).read_text())


def held_by(process: psutil.Process) -> int:
    """Resident bytes, less the pages of files, which the system can take back at any time."""
    info = process.memory_info()
    return info.rss - getattr(info, "shared", 0)


def require(n_bytes: float, work: str, remedy: str) -> None:
    """Refuse `work` unless there is room for `n_bytes` more."""
    if n_bytes < _NEGLIGIBLE_SHARE * _limit:  # asking the system takes as long as a small fit
        return
    need = held_by(psutil.Process()) + n_bytes
    if need > _limit:
        raise InputError(
            f"{work} needs about {readable(need)} of memory, over the worker's limit of "
            f"{readable(_limit)}. {remedy}, or raise the worker's --memory-limit."
        )


def readable(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
