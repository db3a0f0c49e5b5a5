"""A job's input as whole columns, in the order of its keys."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbcluster.db.connect import MOST_CONNECTIONS
from dbcluster.db.input import long_texts, shards
from dbcluster.db.input.chunks import RawChunk, Slot, decode_chunk
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.wire import MalformedInputError
from dbcluster.runtime import memory
from dbcluster.runtime.rowwise import gathered
from dbcluster.runtime.spill import allocate
from dbcluster.runtime.threads import at_most, map_items, thread_count

_SORTING_SHARE = 0.15  # of the memory limit
_SHARDS_PER_THREAD = 4


@dataclass(frozen=True)
class Input:
    """An input before it is read. Its parts may be read in any order, anywhere, and again."""

    layout: list[Slot]
    parts: Sequence[int]
    read: Callable[[Iterable[int], Callable[[RawChunk], None]], None]
    n_rows: int
    n_bytes: int
    is_counted: bool  # else the sizes are estimates

    def decode(self, raw: RawChunk) -> shards.Chunk:
        pieces = zip(self.layout, decode_chunk(self.layout, raw), strict=True)
        chunk = [long_texts.sampled(slot, piece, self.n_rows) for slot, piece in pieces]
        return shards.in_key_order(self.layout, chunk)

    def plan(
        self, chunks: Sequence[shards.Chunk], n_shards: int
    ) -> tuple[list[shards.Form], list[shards.Shard]]:
        if self.is_counted and sum(len(chunk[0].values) for chunk in chunks) != self.n_rows:
            raise MalformedInputError("its rows are not all there")
        return shards.plan(self.layout, chunks, n_shards)


@dataclass(frozen=True)
class Field:
    """NULL is NaN. Categories are positions in `names`, which is sorted."""

    slot: Slot
    values: NDArray[np.float64]
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    keys: Keys | None  # None for a table of pairs
    fields: list[Field]

    def with_role(self, role: str) -> list[Field]:
        return [field for field in self.fields if field.slot.role == role]


def read_source(
    found: Input, progress: Callable[[float], None], keep: Callable[[RawChunk], None] | None = None
) -> Source:
    """Read onto this machine, over several connections."""
    chunks: list[shards.Chunk] = []
    n_rows = 0

    def receive(raw: RawChunk) -> None:
        nonlocal n_rows
        chunk = shards.spillable(found.decode(raw))
        chunks.append(chunk)
        if keep:
            keep(raw)
        n_rows += len(chunk[0].values)
        progress(0.9 * n_rows / max(n_rows, found.n_rows))

    parts = iter(found.parts)
    map_items(
        lambda _: found.read(parts, receive),
        range(min(thread_count(), MOST_CONNECTIONS, len(found.parts))),
    )

    forms, planned = found.plan(chunks, _SHARDS_PER_THREAD * thread_count())
    columns = [allocate((planned[-1].rows.stop, *form.widths), form.dtype) for form in forms]

    def fill(shard: shards.Shard) -> None:
        slices = [shards.cut(chunks[i], rows) for i, rows in shard.slices]
        shards.merge(forms, slices, [each[shard.rows.start : shard.rows.stop] for each in columns])

    room = _SORTING_SHARE * memory.limit() / shards.sorting_bytes(forms, len(planned[0].rows))
    with at_most(max(1, int(min(room, len(planned))))):
        map_items(fill, planned)
    return source_of(forms, columns)


def empty_source(layout: Sequence[Slot]) -> Source:
    keys = np.empty(0, np.int64 if layout[0].kind == "int" else np.bytes_)
    return Source(Keys(layout[0].kind, keys), [Field(slot, np.empty(0)) for slot in layout[1:]])


def source_of(forms: Sequence[shards.Form], columns: Sequence[NDArray[Any]]) -> Source:
    fields = [
        Field(form.slot, values, tuple(name.decode() for name in form.names))
        for form, values in zip(forms, columns, strict=True)
    ]
    if forms[0].slot.role != "key":
        return Source(None, fields)
    return Source(Keys(forms[0].slot.kind, gathered(columns[0])), fields[1:])
