"""What the child process tells its parent."""

from dataclasses import dataclass

from dbcluster.db.queue import Outcome


@dataclass(frozen=True)
class Ready:
    """It is warmed up."""


@dataclass(frozen=True)
class Advance:
    phase: str
    progress: float


@dataclass(frozen=True)
class Ended:
    outcome: Outcome
    cause: str | None = None
    traceback: str | None = None
