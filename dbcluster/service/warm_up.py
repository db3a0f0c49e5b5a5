"""Runs the default job on made-up rows, so that the first real one finds its kernels loaded."""

import numpy as np

from dbcluster.db.input.chunks import Slot
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.source import Field, Source
from dbcluster.db.queue import Job
from dbcluster.db.results.copy import encode_rows
from dbcluster.db.results.keysets import SLOTS, Batch
from dbcluster.db.results.labels import label_blocks
from dbcluster.db.results.packed_keys import PackedKeys
from dbcluster.options import Options
from dbcluster.pipeline.job import compute
from dbcluster.pipeline.monitor import Monitor
from dbcluster.pipeline.prepare import prepare_dataset
from dbcluster.pipeline.read import Reading
from dbcluster.pipeline.tables import row_labels


def warm_up() -> None:
    columns = np.random.default_rng(0).normal(size=(3, 400))
    fields = [
        Field(Slot(name=name, role="feature", kind="number", channel="numbers"), values)
        for name, values in zip("xyz", columns, strict=True)
    ]
    reading = Reading(Source(Keys("int", np.arange(400)), fields), Options())
    job = Job(id=0, token=0, task="fit", owner="", source="", options={}, algorithm="kmeans")
    run = compute(job, reading, prepare_dataset(job, reading), Monitor(lambda phase, share: None))
    keys = PackedKeys(run.data.keys)
    rows = keys.find(keys.values[:SLOTS], np.ones(SLOTS, np.bool_))
    blocks = label_blocks(job.id, Batch(np.zeros(1, np.int32), rows[None]), row_labels(run))
    encode_rows(list(blocks.values()))
