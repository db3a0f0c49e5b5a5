"""How a worker was asked to run."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from dbcluster.runtime.memory import default_limit


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    url: str = field(repr=False)
    source_url: str | None = field(default=None, repr=False)
    once: bool = False
    lease_seconds: float = 30
    threads: int = field(default_factory=usable_cores)
    memory_limit: int = field(default_factory=default_limit)
    time_limit_seconds: float = 86_400
    spill_dir: Path | None = None
    dask_address: str | None = None
