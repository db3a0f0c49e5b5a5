"""One job from start to end: read, prepare, fit, evaluate, write."""

from contextlib import ExitStack

from dbcluster.core.data.progress import Progress
from dbcluster.db.queue import Job
from dbcluster.pipeline import fit
from dbcluster.pipeline.connections import Connections
from dbcluster.pipeline.evaluate import review
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.pipeline.monitor import Monitor
from dbcluster.pipeline.prepare import Dataset, prepare_dataset
from dbcluster.pipeline.read import Reading, read
from dbcluster.pipeline.run import Run
from dbcluster.pipeline.stored_recipe import load_recipe
from dbcluster.pipeline.write import write
from dbcluster.runtime import spill


def run_job(connections: Connections, job: Job, monitor: Monitor) -> None:
    with ExitStack() as job_end:
        job_end.callback(spill.reset)
        with monitor.phase("read") as progress:
            reading = read(connections, job, job_end, progress)
        run = compute(job, reading, monitor)
        with monitor.phase("write") as progress:
            write(connections.engine, run, reading.chunks_to_keep, monitor, progress)


def compute(job: Job, reading: Reading, monitor: Monitor) -> Run:
    """The phases that need no database."""
    model = FrozenModel(reading.version) if reading.version else None
    with monitor.phase("prepare"):
        base = reading.version or reading.tree
        recipe = load_recipe(base.recipe) if base else None
        data = prepare_dataset(reading.source, reading.options, recipe)
    with monitor.phase("fit") as progress:
        labelled = _label(job, reading, data, model, progress)
    with monitor.phase("evaluate") as progress:
        reviewed = review(data, labelled, reading.options, model, progress)
    return Run(job, reading.options, data, labelled, reviewed, model)


def _label(
    job: Job, reading: Reading, data: Dataset, model: FrozenModel | None, progress: Progress
) -> fit.Labelling:
    if data.given_labels:
        return fit.adopt(data.given_labels)
    assert data.prepared
    assert job.algorithm
    space = data.prepared.space
    if reading.tree:
        return fit.cut(reading.tree, space, job.k, reading.options)
    if model:
        return fit.score(space, model)
    return fit.fit(space, data.keys, job.algorithm, job.k, reading.options, progress)
