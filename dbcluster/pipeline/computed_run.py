"""A computed run, before it is written."""

from dataclasses import dataclass

from dbcluster.db.queue import Job
from dbcluster.options import Options
from dbcluster.pipeline.evaluate import Review
from dbcluster.pipeline.fit import Labelling
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.pipeline.prepare import Dataset


@dataclass(frozen=True)
class Run:
    job: Job
    options: Options
    data: Dataset
    labelling: Labelling
    review: Review
    scored_by: FrozenModel | None
