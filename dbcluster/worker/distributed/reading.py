"""Each Dask worker reads some parts of the input. Only their keys come to this machine."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import cast

import numpy as np

from dbcluster.core.progress import Progress
from dbcluster.db import shards
from dbcluster.db.source import Input, Source, source_of
from dbcluster.runtime.rowwise import Array
from dbcluster.worker.distributed.array import DaskArray, Held
from dbcluster.worker.distributed.cluster import Cluster

_BATCHES = 16
_MOST_PARTS_PER_BATCH = 128


def read_shards(cluster: Cluster, found: Input, progress: Progress) -> Source:
    size = min(-(-len(found.parts) // _BATCHES), _MOST_PARTS_PER_BATCH)
    batches = [
        cluster.submit(partial(_read_batch, found, found.parts[start : start + size]))
        for start in range(0, len(found.parts), size)
    ]
    outlines: list[shards.Chunk] = []
    homes: list[tuple[int, int]] = []  # each chunk's batch, and its place there
    for batch, future in enumerate([cluster.submit(_outlines, each) for each in batches]):
        [chunks] = cluster.fetch([future])
        outlines += [shards.spillable(chunk) for chunk in chunks]
        homes += [(batch, place) for place in range(len(chunks))]
        progress(0.9 * (batch + 1) / len(batches))

    forms, planned = found.plan(outlines)
    merged = []
    for shard in planned:
        wanted = defaultdict(list)
        for chunk, rows in shard.slices:
            wanted[homes[chunk][0]].append((homes[chunk][1], rows))
        slices = [cluster.submit(partial(_cut, cuts), batches[i]) for i, cuts in wanted.items()]
        merged.append(cluster.submit(partial(_merge, forms, len(shard.rows)), *slices))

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


def _read_batch(found: Input, parts: Sequence[int]) -> list[shards.Chunk]:
    chunks: list[shards.Chunk] = []
    found.read(parts, lambda raw: chunks.append(found.decode(raw)))
    return chunks


def _outlines(chunks: list[shards.Chunk]) -> list[shards.Chunk]:
    return [shards.outline(chunk) for chunk in chunks]


def _cut(cuts: list[tuple[int, slice]], chunks: list[shards.Chunk]) -> list[shards.Chunk]:
    return [shards.cut(chunks[place], rows) for place, rows in cuts]


def _merge(forms: list[shards.Form], n_rows: int, *slices: list[shards.Chunk]) -> list[Array]:
    columns = [np.empty((n_rows, *form.widths), form.dtype) for form in forms]
    shards.merge(forms, list(chain(*slices)), columns)
    return columns
