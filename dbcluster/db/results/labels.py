"""Writes a run's labels as blocks, and reads back the clusters that its rows had before."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from dbcluster.db.connect import driver
from dbcluster.db.queue import Job
from dbcluster.db.results.copy import Columns, bit_column, read_bits, write_batches
from dbcluster.db.results.keysets import SLOTS, Batch, Slots

Clusters = NDArray[np.int32]  # numbers from 1, and -1 for noise

_CURRENT = """
    SELECT block, varbit_send(present), clusters, varbit_send(others), other_clusters
    FROM dbcluster_private.current_labels WHERE model = %s AND block = ANY (%s::integer[])
    ORDER BY block
"""
_OF_RUN = """
    SELECT block, varbit_send(present), clusters, varbit_send(present # present), NULL
    FROM dbcluster_private.label_blocks WHERE run_id = %s AND block = ANY (%s::integer[])
    ORDER BY block
"""


@dataclass(frozen=True)
class RowLabels:
    """An entry for each row. NaN is stored as NULL."""

    clusters: Clusters
    outliers: NDArray[np.bool_]
    distances: NDArray[np.float64] | None = None
    silhouettes: NDArray[np.float64] | None = None
    probabilities: NDArray[np.float64] | None = None
    units: NDArray[np.int32] | None = None


def write_labels(connection: Connection, job: Job, slots: Slots, labels: RowLabels) -> None:
    blocks = (label_blocks(job.id, batch, labels) for batch in slots.batches)
    write_batches(connection, "label_blocks", blocks)


def label_blocks(run_id: int, batch: Batch, labels: RowLabels) -> Columns:
    rows, present = batch.rows, batch.present
    columns: dict[str, NDArray[Any]] = {
        "run_id": np.full(len(rows), run_id),
        "block": batch.blocks,
        "present": bit_column(present),
        "outliers": bit_column(labels.outliers[rows] & present),
        "clusters": _pack_clusters(labels.clusters[rows] * present),
    }
    for name, values, dtype in (
        ("distances", labels.distances, np.float64),
        ("silhouettes", labels.silhouettes, np.float64),
        ("probabilities", labels.probabilities, np.float32),
        ("units", labels.units, np.int32),
    ):
        if values is not None:
            by_slot = values[rows].astype(dtype, copy=False)
            columns[name] = np.ma.masked_array(by_slot, ~(present & np.isfinite(by_slot)))
    return columns


def earlier_clusters(
    connection: Connection, slots: Slots, model_or_run: str | int
) -> Iterator[tuple[NDArray[np.int64], Clusters]]:
    """Batches of the job's rows that have a label in that run, or a current one in that model."""
    query = _CURRENT if isinstance(model_or_run, str) else _OF_RUN
    for batch in slots.batches:
        # psycopg is slow to send a list, so it goes as text.
        arguments = model_or_run, f"{{{','.join(map(str, batch.blocks.tolist()))}}}"
        if not (stored := driver(connection).execute(query, arguments, binary=True).fetchall()):
            continue
        blocks, present, packed, others, other_clusters = zip(*stored, strict=True)
        clusters = unpack_clusters(packed)
        clusters[read_bits(others)] = list(chain(*filter(None, other_clusters)))
        rows = batch.rows[np.searchsorted(batch.blocks, blocks)]
        both = read_bits(present) & (rows >= 0)
        yield rows[both], clusters[both]


def _pack_clusters(clusters: Clusters) -> NDArray[np.void]:
    """As the SQL function cluster_at() reads them."""
    numbers = np.maximum(clusters, 0)
    shifts = (0,) if numbers.max() < 256 else (0, 8, 16)
    planes = np.hstack([(numbers >> shift).astype(np.uint8) for shift in shifts])
    return planes.view(f"V{planes.shape[1]}")[:, 0]


def unpack_clusters(packed: tuple[bytes, ...]) -> Clusters:
    planes = np.array(packed)[:, None].view(np.uint8).reshape(len(packed), -1, SLOTS)
    numbers = np.zeros((len(packed), SLOTS), np.int32)
    for byte in range(planes.shape[1]):
        numbers |= planes[:, byte].astype(np.int32) << 8 * byte
    numbers[numbers == 0] = -1
    return numbers
