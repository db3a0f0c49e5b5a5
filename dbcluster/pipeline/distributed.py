"""Reads a job's input into arrays on Dask. Only the keys come to this machine."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np
import psycopg
from distributed import Future
from sqlalchemy import Engine

from dbcluster.core.data.progress import Progress
from dbcluster.db.connect import DATABASE_ERRORS, driver_error, explain_error, open_engine
from dbcluster.db.input import shards
from dbcluster.db.input.source import Input, Source, source_of
from dbcluster.db.schema.installation import checksum
from dbcluster.errors import MachineError, TransientError
from dbcluster.pipeline.connections import Connections
from dbcluster.runtime.dask import cluster as dask_cluster
from dbcluster.runtime.dask.array import DaskArray, ShardRef
from dbcluster.runtime.dask.cluster import Cluster
from dbcluster.runtime.dask.task import Task
from dbcluster.runtime.rowwise import Array

_CONNECTION_ERRORS = psycopg.OperationalError, psycopg.errors.ConnectionTimeout
_SHARDS_PER_THREAD = 2  # few, as each costs a task in every one of a job's many passes
_BATCHES = 16
_MOST_PARTS_PER_BATCH = 128


def connect(connections: Connections) -> AbstractContextManager[Cluster]:
    assert connections.dask_address
    return dask_cluster.connect(connections.dask_address, partial(_DatabaseTask, connections.urls))


class _DatabaseTask(Task):
    """A task that may hold engines. Each travels as its URL, and is opened on the Dask worker."""

    def __init__(self, urls: Mapping[Engine, str], work: Callable[..., Any]) -> None:
        def by_url(value: Any) -> Any:
            return (_engine, (urls[value],)) if isinstance(value, Engine) else NotImplemented

        super().__init__(work, by_url)
        self._checksum = checksum()

    def __call__(self, *arguments: Any) -> Any:
        if self._checksum != checksum():
            raise MachineError(
                "a Dask worker has another release of dbcluster. Install the same one on each."
            )
        try:
            return super().__call__(*arguments)
        except DATABASE_ERRORS as error:
            if type(driver_error(error)) not in _CONNECTION_ERRORS:
                raise
            raise psycopg.OperationalError(
                f"a Dask worker has no connection ({explain_error(error)}). Check that each one "
                "can reach the host in the worker's URL, and has the password."
            ) from None


@cache
def _engine(url: str) -> Engine:
    return open_engine(url)


class _Batch(NamedTuple):
    chunk: shards.Chunk  # empty if its parts have no rows
    crc: int  # of its content, to tell whether a second read gave the same


def read_shards(cluster: Cluster, found: Input, progress: Progress) -> Source:
    size = min(-(-len(found.parts) // _BATCHES), _MOST_PARTS_PER_BATCH) or 1
    batches = [
        cluster.submit(partial(_read_batch, found, found.parts[start : start + size]))
        for start in range(0, len(found.parts), size)
    ]
    outlines: list[shards.Chunk] = []
    origins: list[tuple[Future, int]] = []  # each outline's batch and checksum
    for i, future in enumerate([cluster.submit(_outline, batch) for batch in batches]):
        [(outline, crc)] = cluster.fetch([future])
        if outline:
            outlines.append(shards.spillable(outline))
            origins.append((batches[i], crc))
        progress(0.9 * (i + 1) / len(batches))

    forms, planned = found.plan(outlines, _SHARDS_PER_THREAD * max(cluster.thread_count(), 1))
    merged = []
    for shard in planned:
        slices = [
            cluster.submit(partial(_cut, rows, origins[i][1]), origins[i][0])
            for i, rows in shard.slices
        ]
        merged.append(cluster.submit(partial(_merge, forms), *slices))

    columns = [
        DaskArray(
            cluster,
            [ShardRef(future, position) for future in merged],
            len(planned[0].rows),
            (planned[-1].rows.stop, *form.widths),
            form.dtype,
        )
        for position, form in enumerate(forms)
    ]
    return source_of(forms, cast(list[Array], columns))


def _read_batch(found: Input, parts: Sequence[int]) -> _Batch:
    """It is sorted as a whole, since a view that is read again may come in another order."""
    chunks: list[shards.Chunk] = []
    found.read(parts, lambda raw: chunks.append(found.decode(raw)))
    if not chunks:
        return _Batch([], 0)
    chunk = shards.joined(found.layout, chunks)
    crc = 0
    for piece in chunk:
        crc = zlib.crc32(np.ascontiguousarray(piece.values).data, crc)
        crc = zlib.crc32(b"\0".join(piece.names), crc)
    return _Batch(chunk, crc)


def _outline(batch: _Batch) -> _Batch:
    return batch._replace(chunk=shards.outline(batch.chunk))


def _cut(rows: slice, crc: int, batch: _Batch) -> shards.Chunk:
    if batch.crc != crc:
        raise TransientError(
            "a Dask worker was lost, and the source had other rows when it was read again, as a "
            'view that uses now() may. A job without the option "read" is safe from this.'
        )
    return shards.cut(batch.chunk, rows)


def _merge(forms: list[shards.Form], *slices: shards.Chunk) -> list[Array]:
    return shards.merged(forms, slices)
