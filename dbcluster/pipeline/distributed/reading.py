"""Each Dask worker reads some parts of the input. Only their keys come to this machine."""

import zlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

from distributed import Future

from dbcluster.core.data.progress import Progress
from dbcluster.db.input import shards
from dbcluster.db.input.source import Input, Source, source_of
from dbcluster.errors import MachineError
from dbcluster.pipeline.distributed.array import DaskArray, Held
from dbcluster.pipeline.distributed.cluster import Cluster
from dbcluster.runtime.rowwise import Array

_BATCHES = 16
_MOST_PARTS_PER_BATCH = 128


class _Batch(NamedTuple):
    chunk: shards.Chunk  # empty if its parts have no rows
    checksum: int  # of its keys


def read_shards(cluster: Cluster, found: Input, progress: Progress) -> Source:
    size = min(-(-len(found.parts) // _BATCHES), _MOST_PARTS_PER_BATCH)
    batches = [
        cluster.submit(partial(_read_batch, found, found.parts[start : start + size]))
        for start in range(0, len(found.parts), size)
    ]
    outlines: list[shards.Chunk] = []
    homes: list[tuple[Future, int]] = []  # each outline's batch and checksum
    for i, future in enumerate([cluster.submit(_outline, batch) for batch in batches]):
        [(outline, checksum)] = cluster.fetch([future])
        if outline:
            outlines.append(shards.spillable(outline))
            homes.append((batches[i], checksum))
        progress(0.9 * (i + 1) / len(batches))

    forms, planned = found.plan(outlines)
    merged = []
    for shard in planned:
        slices = [
            cluster.submit(partial(_cut, rows, homes[i][1]), homes[i][0])
            for i, rows in shard.slices
        ]
        merged.append(cluster.submit(partial(_merge, forms), *slices))

    columns = [
        DaskArray(
            cluster,
            [Held(future, place) for future in merged],
            len(planned[0].rows),
            (planned[-1].rows.stop, *form.widths),
            form.dtype,
        )
        for place, form in enumerate(forms)
    ]
    return source_of(forms, cast(list[Array], columns))


def _read_batch(found: Input, parts: Sequence[int]) -> _Batch:
    """It is sorted as a whole, since a view that is read again may come in another order."""
    chunks: list[shards.Chunk] = []
    found.read(parts, lambda raw: chunks.append(found.decode(raw)))
    if not chunks:
        return _Batch([], 0)
    chunk = shards.joined(found.layout, chunks)
    return _Batch(chunk, zlib.crc32(chunk[0].values.data))


def _outline(batch: _Batch) -> _Batch:
    return batch._replace(chunk=shards.outline(batch.chunk))


def _cut(rows: slice, checksum: int, batch: _Batch) -> shards.Chunk:
    if batch.checksum != checksum:
        raise MachineError(
            "a Dask worker was lost, and the source had other rows when it was read again, as a "
            'view that uses now() may. Submit the job again, or leave out the option "read".'
        )
    return shards.cut(batch.chunk, rows)


def _merge(forms: list[shards.Form], *slices: shards.Chunk) -> list[Array]:
    return shards.merged(forms, slices)
