"""A computed run, before it is written."""

from dataclasses import dataclass

from dbcluster.db.queue import Job
from dbcluster.options import Options
from dbcluster.worker.dataset import Dataset
from dbcluster.worker.frozen import FrozenModel
from dbcluster.worker.labelling import Labelling
from dbcluster.worker.review import Review


@dataclass(frozen=True)
class Run:
    job: Job
    options: Options
    data: Dataset
    labelling: Labelling
    review: Review
    scored_by: FrozenModel | None
