"""Made-up sources, with each kind of column that takes its own kernels."""

import struct
from collections.abc import Sequence
from typing import Literal
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from dbcluster.db.input.chunks import VALUE_KINDS, RawChunk, Slot, decode_chunk
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.source import Field, Source

Role = Literal["feature", "candidate"]

_N_GROUPS = 4


def numbers(n_rows: int, n_columns: int, role: Role = "feature") -> Source:
    return Source(Keys("int", np.arange(n_rows)), _number_fields(_blobs(n_rows, n_columns), role))


def vectors(n_rows: int, width: int) -> Source:
    field = Field(_slot("embedding", "vector"), _blobs(n_rows, width).astype(np.float32))
    return Source(Keys("int", np.arange(n_rows)), [field])


def mixed(n_rows: int) -> Source:
    """Keys that are uuids, numbers with NULLs and repeated rows, a category, and known classes."""
    points = _blobs(n_rows, 3).round()
    points[::50, 0] = np.nan
    rows = [(str(UUID(int=row)), f"kind {row % 3}", f"class {row % 4}") for row in range(n_rows)]
    layout = [
        Slot(name="id", role="key", kind="uuid", channel="texts"),
        _slot("kind", "category"),
        Slot(name="class", role="truth", kind="category", channel="texts"),
    ]
    # Decoded as a real chunk is, since that takes kernels too.
    keys, *categories = decode_chunk(layout, RawChunk(None, None, _text_array(rows), None))
    fields = [
        Field(slot, piece.values.astype(np.float64), tuple(name.decode() for name in piece.names))
        for slot, piece in zip(layout[1:], categories, strict=True)
    ]
    return Source(Keys("uuid", keys.values), _number_fields(points) + fields)


def pairs(n_rows: int) -> Source:
    points, (first, second) = _blobs(n_rows, 2), np.triu_indices(n_rows, 1)
    names = tuple(f"{row:06}" for row in range(n_rows))
    ends = [
        Field(Slot(name=name, role="pair", kind="text", channel="texts"), rows.astype(float), names)
        for name, rows in (("a", first), ("b", second))
    ]
    distances = np.linalg.norm(points[first] - points[second], axis=1)
    return Source(None, [*ends, Field(_slot("distance", "number"), distances)])


def _blobs(n_rows: int, n_columns: int) -> NDArray[np.float64]:
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 3, (_N_GROUPS, n_columns))
    return centres[np.arange(n_rows) % _N_GROUPS] + rng.normal(size=(n_rows, n_columns))


def _number_fields(points: NDArray[np.float64], role: Role = "feature") -> list[Field]:
    return [
        Field(_slot(f"x{i}", "number", role), column.copy()) for i, column in enumerate(points.T)
    ]


def _slot(name: str, kind: str, role: Role = "feature") -> Slot:
    return Slot(name=name, role=role, kind=kind, channel=VALUE_KINDS[kind])


def _text_array(rows: Sequence[Sequence[str]]) -> bytes:
    """As from array_send(): dimensions, no NULLs, the type, then each length and first index."""
    header = struct.pack(">7i", 2, 0, 25, len(rows), 1, len(rows[0]), 1)
    cells = (cell.encode() for row in rows for cell in row)
    return header + b"".join(struct.pack(">i", len(cell)) + cell for cell in cells)
