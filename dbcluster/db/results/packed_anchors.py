"""An exploratory run's anchors, where they are the source's rows.

Only promote() reads them. A few large values are far quicker to write than a table row for each.
"""

import io
from collections.abc import Iterator

import numpy as np
from sqlalchemy import Connection

from dbcluster.db.connect import driver
from dbcluster.db.results.copy import Columns

_PART_BYTES = 1 << 22


def can_pack(anchors: Columns | None) -> bool:
    """Not where a run's groups differ in their method or in the length of their points."""
    if not anchors or "row_key" not in anchors:
        return False
    return anchors["point"].ndim == 2 and not np.ma.is_masked(anchors["row_key"])


def write_packed_anchors(connection: Connection, run_id: int, anchors: Columns) -> None:
    fields = np.dtype([(name, each.dtype, each.shape[1:]) for name, each in anchors.items()])
    n_rows, size = len(anchors["position"]), max(1, _PART_BYTES // fields.itemsize)
    statement = "COPY dbcluster_private.packed_anchors FROM STDIN (FORMAT BINARY)"
    with driver(connection).cursor().copy(statement) as copy:
        copy.set_types(["int8", "int4", "bytea"])
        for part, start in enumerate(range(0, n_rows, size)):
            rows, file = np.empty(min(size, n_rows - start), fields), io.BytesIO()
            for name, column in anchors.items():
                rows[name] = column[start : start + size]
            np.save(file, rows)
            copy.write_row((run_id, part, file.getbuffer()))


def read_packed_anchors(connection: Connection, run_id: int) -> Iterator[Columns]:
    """Part by part, as columns of the table `anchors`. Integer keys may still be integers."""
    query = "SELECT anchors FROM dbcluster_private.packed_anchors WHERE run_id = %s AND part = %s"
    part = 0
    while stored := driver(connection).execute(query, (run_id, part), binary=True).fetchone():
        rows = np.load(io.BytesIO(stored[0]))  # which refuses Python objects
        yield {name: rows[name] for name in rows.dtype.names}
        part += 1
