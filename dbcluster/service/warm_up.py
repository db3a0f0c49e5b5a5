"""Rehearses jobs on made-up rows, so that real ones find their kernels compiled.

numba compiles a kernel at its first call, and keeps it on disk. Run as a program, this module
fills that cache for every algorithm.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dbcluster.algorithms import ALGORITHMS
from dbcluster.core.algorithms.trees import cut_by_height
from dbcluster.core.data.counting import count_pairs
from dbcluster.db.input.source import Source
from dbcluster.db.queue import Job
from dbcluster.db.results.copy import encode_rows
from dbcluster.db.results.keysets import SLOTS, Batch
from dbcluster.db.results.labels import label_blocks
from dbcluster.db.results.packed_keys import PackedKeys
from dbcluster.db.schema.installation import option_schemas
from dbcluster.options import Options
from dbcluster.pipeline.computed_run import Run
from dbcluster.pipeline.job import compute
from dbcluster.pipeline.phase_monitor import Monitor
from dbcluster.pipeline.prepare import prepare_dataset
from dbcluster.pipeline.read import Reading
from dbcluster.pipeline.tables import result_tables, row_labels
from dbcluster.pipeline.tables.versions import version_tables
from dbcluster.runtime import kernel_cache, memory
from dbcluster.runtime.threads import limit_blas, set_thread_count
from dbcluster.service import made_up_tables as tables

_PLAIN = partial(tables.numbers, 400, 3, "candidate")  # a request that names no features
_SMALL = partial(tables.numbers, 400, 3)
_SMALL_BY_DISTANCE = {
    "cosine": partial(tables.vectors, 400, 64),
    "haversine": partial(tables.numbers, 400, 2),
    "gower": partial(tables.mixed, 400),
    "precomputed": partial(tables.pairs, 60),
}
_LARGE_ROWS = 40_000  # past the sizes at which fits and measures turn to samples
_MOST_BYTES = 800_000_000  # a rehearsal that needs more is left out


@dataclass(frozen=True)
class Rehearsal:
    algorithm: str
    table: Callable[[], Source]
    options: dict[str, Any] = field(default_factory=dict)
    k: int | None = None

    def fit(self) -> Run:
        """A job's work, but for what it says to the database."""
        k = self.k if ALGORITHMS[self.algorithm].takes_k else None
        job = Job(0, 0, "fit", "", "", self.options, key="id", algorithm=self.algorithm, k=k)
        reading = Reading(self.table(), Options(**self.options))
        run = compute(
            job, reading, prepare_dataset(job, reading), Monitor(lambda phase, share: None)
        )
        keys = PackedKeys(run.data.keys)
        rows = keys.find(np.resize(keys.values, SLOTS), np.ones(SLOTS, np.bool_))
        blocks = label_blocks(job.id, Batch(np.zeros(1, np.int32), rows[None]), row_labels(run))
        encode_rows(list(blocks.values()))
        result_tables(run)
        return run

    def fit_and_reuse(self) -> None:
        """Also what scorings, refits and cuts do with a fit."""
        run = self.fit()
        clustering, prepared = run.labelling.clustering, run.data.prepared
        if clustering.labeller and prepared:
            version_tables(run)
            labels, _ = clustering.labeller.label_with_probabilities(prepared.space)
            count_pairs(clustering.labels, labels)
        if clustering.tree:
            cut_by_height(clustering.tree, 1.0)


def warm_up() -> None:
    """Load what the default job needs."""
    Rehearsal("kmeans", _PLAIN).fit()


def rehearsals() -> Iterator[Rehearsal]:
    """Each algorithm with each of its distances and choices, the most usual jobs first."""
    for name in ALGORITHMS:
        yield Rehearsal(name, _PLAIN)
        yield Rehearsal(name, partial(tables.mixed, 400), k=4)
    for name, algorithm in ALGORITHMS.items():
        yield Rehearsal(name, partial(tables.numbers, 3000, 12))
        yield Rehearsal(name, partial(tables.vectors, 3000, 64), k=150)
        yield Rehearsal(name, partial(tables.numbers, _LARGE_ROWS, 2), k=4)
        yield Rehearsal(name, partial(tables.numbers, _LARGE_ROWS, 8), k=4)
        for distance in algorithm.distances:
            yield Rehearsal(name, _SMALL_BY_DISTANCE.get(distance, _SMALL), {"distance": distance})
    for name, algorithm in ALGORITHMS.items():
        if algorithm.heeds("size"):
            yield Rehearsal(name, partial(tables.numbers, 400, 2), {"size": [80, 80]})
    for name in ALGORITHMS:
        for options in _choices(name):
            yield Rehearsal(name, _SMALL, options)
            yield Rehearsal(name, partial(tables.numbers, 6000, 2), options, k=4)
            yield Rehearsal(name, partial(tables.numbers, 3000, 12), options, k=4)
            yield Rehearsal(name, partial(tables.vectors, 1000, 64), options, k=4)


def _choices(name: str) -> Iterator[dict[str, Any]]:
    """Each word that an option of this algorithm can be. The first one has the common ones."""
    algorithm = ALGORITHMS[name]
    is_first = name == next(iter(ALGORITHMS))
    for option, schema in option_schemas().items():
        is_common = is_first and "fit" in schema["tasks"] and option not in ("distance", "read")
        if option == "init":
            yield from ({option: word} for word in algorithm.inits if word != "keys")
        elif is_common or algorithm.heeds(option):
            for form in schema.get("anyOf", [schema]):
                yield from ({option: word} for word in form.get("enum", []))
    if algorithm.samples:
        yield {"sample": 200}
    if is_first:
        yield {"stability": 1}


def compile_kernels(first: int = 0, report: Callable[[int], None] = lambda n_done: None) -> None:
    """Go through the rehearsals from `first` on, unless that was done before."""
    if (marker := kernel_cache.completion_marker()).exists():
        return
    limit_blas()
    set_thread_count(1)
    memory.set_limit(_MOST_BYTES)
    for n_done, rehearsal in enumerate(list(rehearsals())[first:], first + 1):
        with suppress(Exception):  # the checks at the insert would refuse some of these jobs
            rehearsal.fit_and_reuse()
        report(n_done)
    marker.touch()


if __name__ == "__main__":
    compile_kernels()
