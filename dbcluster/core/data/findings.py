"""What a run reports besides its labels."""

from dataclasses import dataclass

from dbcluster.core.data.arrays import Floats

CLEAR_SEPARATION = 3.0  # from which the measure "separation" tells of a real gap


@dataclass(frozen=True)
class Measure:
    """One figure. An undefined one is None, with a note that says why."""

    name: str
    value: float | None
    sample_size: int | None = None  # None where every row took part
    note: str | None = None
    per_cluster: Floats | None = None  # by label; NaN where undefined


@dataclass(frozen=True)
class Caution:
    """A row of the `warnings` view. The message names the cause and a remedy."""

    code: str
    message: str
