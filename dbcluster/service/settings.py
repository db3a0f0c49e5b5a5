"""How a worker was asked to run."""

import os
from dataclasses import dataclass, field
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    url: str = field(repr=False)
    source_url: str | None = field(repr=False)
    once: bool
    lease_seconds: float
    threads: int
    memory_limit: int
    time_limit_seconds: float
    spill_dir: Path | None
    dask_address: str | None
    max_attempts: int
    precompile: bool
