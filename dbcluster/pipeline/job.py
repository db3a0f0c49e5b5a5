"""One job from start to end: read, prepare, fit, evaluate, version, write."""

from contextlib import ExitStack
from dataclasses import replace

from dbcluster.core.data.progress import Progress
from dbcluster.core.geometry.space import Space
from dbcluster.db.input.keys import Keys
from dbcluster.db.queue import Job
from dbcluster.pipeline import fit
from dbcluster.pipeline.amounts import with_amounts
from dbcluster.pipeline.computed_run import Run
from dbcluster.pipeline.connections import Connections
from dbcluster.pipeline.evaluate import review
from dbcluster.pipeline.far_rows import label_around_far_rows
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.pipeline.groups.merge import merge
from dbcluster.pipeline.groups.running import run_groups
from dbcluster.pipeline.numbering import with_numbering
from dbcluster.pipeline.outcome import lay_out
from dbcluster.pipeline.phase_monitor import Monitor
from dbcluster.pipeline.prepare import Dataset, prepare_dataset
from dbcluster.pipeline.promote import promote
from dbcluster.pipeline.read import Reading, read
from dbcluster.pipeline.version import version
from dbcluster.pipeline.write import write, writing_keys
from dbcluster.runtime import spill
from dbcluster.runtime.lockstep import Staged, complete


def run_job(connections: Connections, job: Job, monitor: Monitor) -> None:
    with ExitStack() as job_end:
        job_end.callback(spill.reset)
        if job.is_promotion:
            promote(connections.engine, job, monitor)
            return
        with monitor.phase("read") as progress:
            reading = read(connections, job, job_end, progress)
        if reading.options.group_by:
            runs = run_groups(job, reading, _run_group, monitor)
            slots = job_end.enter_context(writing_keys(connections.engine, job, runs.keys))
            with monitor.phase("evaluate"):
                outcome = merge(runs)
            del runs  # frees each group's own tables
        else:
            with monitor.phase("prepare"):
                data = prepare_dataset(job, reading)
            # Waiting for the keys counts towards the first phase that needs them.
            slots = job_end.enter_context(writing_keys(connections.engine, job, data.keys))
            outcome = with_numbering(lay_out(compute(job, reading, data, monitor)))
        outcome = with_amounts(outcome)
        versioning = None
        if job.model:
            with monitor.phase("version"):
                versioning = version(connections.engine, outcome, slots)
        with monitor.phase("write") as progress:
            kept = reading.chunks_to_keep
            write(connections.engine, outcome, slots(), versioning, kept, monitor, progress)


def _run_group(job: Job, reading: Reading, monitor: Monitor) -> Staged[Run]:
    data = prepare_dataset(job, reading)
    yield
    return (yield from _stages(job, reading, data, monitor))


def compute(job: Job, reading: Reading, data: Dataset, monitor: Monitor) -> Run:
    """The fit and its evaluation, which need no database."""
    return complete(_stages(job, reading, data, monitor))


def _stages(job: Job, reading: Reading, data: Dataset, monitor: Monitor) -> Staged[Run]:
    model = FrozenModel(reading.version) if reading.version else None
    with monitor.phase("fit") as progress:
        labelled = _label(job, reading, data, model, progress)
    yield
    options = data.options
    if plan := labelled.plan:
        job, options = replace(job, algorithm=plan.algorithm, k=plan.k), plan.options
    with monitor.phase("evaluate") as progress:
        reviewed = yield from review(data, labelled, options, model, progress)
    return Run(job, options, data, labelled, reviewed, model)


def _label(
    job: Job, reading: Reading, data: Dataset, model: FrozenModel | None, progress: Progress
) -> fit.Labelling:
    if data.given_labels:
        return fit.adopt(data.given_labels)
    assert data.prepared
    if model:
        return fit.score(data.prepared.space, model)

    def label(space: Space, keys: Keys, held_out: Space | None = None) -> fit.Labelling:
        assert job.algorithm
        if reading.tree:
            return fit.cut(reading.tree, space, job.algorithm, job.k, data.options)
        return fit.fit(space, keys, job.algorithm, job.k, data.options, progress, held_out)

    if job.traits.has_noise and job.k is None:  # it finds far rows itself
        return label(data.prepared.space, data.keys)
    by_size = isinstance(data.options.init, str)
    return label_around_far_rows(data.prepared, data.keys, label, by_size)
