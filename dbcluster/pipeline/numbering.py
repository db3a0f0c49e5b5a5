"""Whether a key means the same row in two runs.

A row counter, such as pandas' `index`, means other people once its table is loaded again. So where
one was taken as the key unasked, the run has a `numbering`: a checksum of its rows, in their order.
Its keys continue those of an earlier run only if that has the same.
"""

import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dbcluster.db.results.stored import Row
from dbcluster.pipeline.outcome import Outcome
from dbcluster.runtime.rowwise import Array, map_rows


def with_numbering(outcome: Outcome) -> Outcome:
    asked = outcome.job.asked
    if "key" in asked or not asked.get("key_counts_rows") or not len(outcome.keys):
        return outcome
    arrays = [outcome.keys.values]
    for part in outcome.parts:
        arrays += [each.values for each in sorted(part.features, key=lambda each: each.name)]
    checksums = [checksum for array in arrays for checksum in map_rows(_checksum, array)]
    return replace(outcome, row={**outcome.row, "numbering": _checksum(np.array(checksums))})


def numbering_of_groups(rows: Iterable[Row]) -> int | None:
    """From each group's row of `runs`."""
    numberings = [row["numbering"] for row in rows if "numbering" in row]
    return _checksum(np.array(numberings)) if numberings else None


def _checksum(values: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(values).tobytes())


def is_renumbered(outcome: Outcome, earlier_numbering: int | None) -> bool:
    """As the SQL function of this name."""
    return outcome.row.get("numbering") not in (None, earlier_numbering)


def is_rekeyed(outcome: Outcome, earlier: Row) -> bool:
    """Only a job that builds on the model vouches that another column has the same keys."""
    job = outcome.job
    is_afresh = job.is_promotion or job.options.get("inherit") is False
    return is_afresh and len({job.key, earlier["key"]} - {None}) > 1  # pairs have no one column


def renumbered_rows(key: str | None) -> dict[str, str]:
    message = (
        f'The key "{key}" only counts the rows, and they are not those of the previous run, so a '
        "number may now be someone else. All rows count as new, and none as moved. To follow "
        f"them, give the source an id. If each row keeps its number, say so with key => '{key}'."
    )
    return {"code": "renumbered_rows", "message": message}
