"""One job from start to end: read, prepare, fit, evaluate, write."""

from contextlib import ExitStack

from dbcluster.core.progress import Progress
from dbcluster.db.queue import Job
from dbcluster.runtime import spill
from dbcluster.worker import labelling
from dbcluster.worker.dataset import Dataset, prepare_dataset
from dbcluster.worker.frozen import FrozenModel
from dbcluster.worker.monitor import Monitor
from dbcluster.worker.places import Places
from dbcluster.worker.reading import Reading, read
from dbcluster.worker.review import review
from dbcluster.worker.run import Run
from dbcluster.worker.writing import write


def run_job(places: Places, job: Job, monitor: Monitor) -> None:
    with ExitStack() as job_end:
        job_end.callback(spill.reset)
        with monitor.phase("read") as progress:
            reading = read(places, job, job_end, progress)
        run = compute(job, reading, monitor)
        with monitor.phase("write") as progress:
            write(places.engine, run, reading.chunks_to_keep, monitor, progress)


def compute(job: Job, reading: Reading, monitor: Monitor) -> Run:
    """The phases that need no database."""
    model = FrozenModel(reading.version) if reading.version else None
    with monitor.phase("prepare"):
        data = prepare_dataset(reading.source, reading.options, model.recipe if model else None)
    with monitor.phase("fit") as progress:
        labelled = _label(job, reading, data, model, progress)
    with monitor.phase("evaluate") as progress:
        reviewed = review(data, labelled, reading.options, model, progress)
    return Run(job, reading.options, data, labelled, reviewed, model)


def _label(
    job: Job, reading: Reading, data: Dataset, model: FrozenModel | None, progress: Progress
) -> labelling.Labelling:
    if data.given_labels:
        return labelling.adopt(data.given_labels)
    assert data.prepared
    assert job.algorithm
    space = data.prepared.space
    if reading.tree:
        return labelling.cut(reading.tree, space, job.k, reading.options)
    if model:
        return labelling.score(space, model)
    return labelling.fit(space, data.keys, job.algorithm, job.k, reading.options, progress)
