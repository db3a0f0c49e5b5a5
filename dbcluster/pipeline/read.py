"""The read phase: a job's rows, and whatever earlier run it builds on."""

from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from dbcluster.core.data.progress import Progress
from dbcluster.db.input.chunks import RawChunk
from dbcluster.db.input.direct import open_direct
from dbcluster.db.input.shards import NoRowsError
from dbcluster.db.input.snapshot import KeptChunk, open_snapshot
from dbcluster.db.input.source import Input, Source, empty_source, read_source
from dbcluster.db.queue import Job, attempt_transaction
from dbcluster.db.results.models import read_model
from dbcluster.db.results.stored import (
    Row,
    StoredTree,
    StoredVersion,
    load_groups,
    load_tree,
    load_version,
)
from dbcluster.options import Options
from dbcluster.pipeline.connections import Connections
from dbcluster.runtime import memory, spill

_RESULT_ROW_BYTES = 60  # labels, distances, bounds and the like, which can be spilled
_PASSING_ROW_BYTES = 12  # masks and other short-lived arrays, which cannot


@dataclass(frozen=True)
class Reading:
    source: Source
    options: Options
    tree: StoredTree | None = None
    version: StoredVersion | None = None
    chunks_to_keep: list[KeptChunk] = field(default_factory=list)  # for later cuts of a tree
    earlier_groups: dict[str, Row] = field(default_factory=dict)  # that a refit starts from


def read(connections: Connections, job: Job, job_end: ExitStack, progress: Progress) -> Reading:
    """What the rows need until the job is over goes on `job_end`."""
    tree = version = None
    given = job.options
    if job.base_run is not None:
        with attempt_transaction(connections.engine, job) as connection:
            if job.task == "cut":
                tree = load_tree(connection, job.base_run)
                given = tree.job_options | {"stability": 0} | given
            else:
                version = load_version(connection, job.base_run)
                given = {"distance": version.run["options"]["distance"]} | given
    options = Options(**given)
    earlier_groups = _earlier_groups(connections, job) if "groups_keep" in job.asked else {}

    kept: list[KeptChunk] = []
    is_on_dask = bool(connections.dask_address) and _suits_dask(job) and not options.group_by
    with ExitStack() as read_end:
        # A shard that is lost with its Dask worker is read again, so that input stays open.
        found = _open(connections, job, job_end if is_on_dask else read_end)
        try:
            if is_on_dask:
                from dbcluster.pipeline.distributed import connect, read_shards  # an optional extra

                source = read_shards(job_end.enter_context(connect(connections)), found, progress)
            elif job.task == "fit" and _may_build_tree(job) and options.read == "direct":
                source = read_source(found, progress, lambda raw: kept.append(_spillable(raw)))
            else:
                source = read_source(found, progress)
        except NoRowsError:
            if job.task != "score":
                raise
            source = empty_source(found.layout)
    return Reading(source, options, tree, version, kept, earlier_groups)


def _earlier_groups(connections: Connections, job: Job) -> dict[str, Row]:
    with attempt_transaction(connections.engine, job) as connection:
        baseline = read_model(connection, job).baseline_run
        return load_groups(connection, baseline) if baseline else {}


def _may_build_tree(job: Job) -> bool:
    return job.traits.builds_tree or job.traits.compares_methods


def _suits_dask(job: Job) -> bool:
    """The other fits need all rows in one place, and only a key finds a lost shard's rows again."""
    return job.key is not None and (job.task in ("score", "evaluate") or job.traits.streams)


def _open(connections: Connections, job: Job, stack: ExitStack) -> Input:
    if job.options.get("read") == "direct":
        found = stack.enter_context(open_direct(connections.engine, connections.source_engine, job))
    else:
        tree_run = job.base_run if job.task == "cut" else None
        found = open_snapshot(connections.engine, job, tree_run or job.id)
    work = f"keeping track of {found.n_rows:,} rows"
    memory.require(_PASSING_ROW_BYTES * found.n_rows, work, "Use fewer rows")
    spill.reset(2 * found.n_bytes + _RESULT_ROW_BYTES * found.n_rows)
    return found


def _spillable(raw: RawChunk) -> KeptChunk:
    return [spill.adopt(np.frombuffer(data, np.uint8))[0].data if data else None for data in raw]
