"""The read phase: a job's rows, and whatever earlier run it builds on."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from sqlalchemy import Engine

from dbcluster import memory
from dbcluster.core.progress import Progress
from dbcluster.db.chunks import Piece, RawChunk, decode_chunk
from dbcluster.db.direct import open_direct
from dbcluster.db.queue import Job, attempt_transaction
from dbcluster.db.snapshot import Input, open_snapshot
from dbcluster.db.source import Source, assemble
from dbcluster.db.stored import StoredTree, StoredVersion, load_tree, load_version
from dbcluster.db.wire import MalformedInputError
from dbcluster.options import Options

_TREE_ALGORITHMS = ("agglomerative", "divisive")
_FEWER_ROWS = "Use fewer rows or features"


@dataclass(frozen=True)
class Reading:
    source: Source
    options: Options
    tree: StoredTree | None = None
    version: StoredVersion | None = None
    chunks_to_keep: list[RawChunk] | None = None  # a tree keeps its input for later cuts


def read(engine: Engine, source_engine: Engine, job: Job, progress: Progress) -> Reading:
    tree = version = None
    given = job.options
    if job.base_run is not None:
        with attempt_transaction(engine, job) as connection:
            if job.task == "cut":
                tree = load_tree(connection, job.base_run)
                given = tree.job_options | {"stability": 0} | given
            else:
                version = load_version(connection, job.base_run)
                given = {"distance": version.run["options"]["distance"]} | given

    is_direct = job.options.get("read") == "direct"
    opened: AbstractContextManager[Input] = (
        open_direct(engine, source_engine, job)
        if is_direct
        else nullcontext(
            open_snapshot(engine, job, job.base_run if tree and job.base_run else job.id)
        )
    )
    keep = is_direct and job.task == "fit" and job.algorithm in _TREE_ALGORITHMS
    with opened as found:
        chunks, raw_chunks = _decode_all(found, keep, progress)
    if not is_direct and sum(len(chunk[0].values) for chunk in chunks) != found.n_rows:
        raise MalformedInputError("its rows are not all there")
    source = assemble(found.layout, chunks)
    return Reading(source, Options(**given), tree, version, raw_chunks if keep else None)


def _decode_all(
    found: Input, keep: bool, progress: Progress
) -> tuple[list[list[Piece]], list[RawChunk]]:
    memory.require(2 * found.n_bytes, "reading the source", _FEWER_ROWS)
    chunks: dict[int, list[Piece]] = {}
    raw_chunks: list[RawChunk] = []
    n_rows = n_bytes = 0

    def receive(number: int, raw: RawChunk) -> None:
        nonlocal n_rows, n_bytes
        chunks[number] = pieces = decode_chunk(found.layout, raw)
        if keep:
            raw_chunks.append(raw)
        n_rows += len(pieces[0].values)
        n_bytes += sum(8 * piece.values.size for piece in pieces)
        memory.require(n_bytes, "reading the source", _FEWER_ROWS)  # for the assembled columns
        progress(n_rows / max(n_rows, found.n_rows))

    found.read(receive)
    return [chunks[number] for number in sorted(chunks)], raw_chunks
