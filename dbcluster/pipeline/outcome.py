"""A run laid out as its tables: all that the phases `version` and `write` need of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.data.arrays import Labels
from dbcluster.core.data.columns import Column
from dbcluster.db.input.keys import Keys
from dbcluster.db.queue import Job
from dbcluster.db.results.labels import RowLabels
from dbcluster.db.results.stored import StoredVersion
from dbcluster.db.results.write import Tables
from dbcluster.pipeline.computed_run import Run
from dbcluster.pipeline.tables import result_tables, row_labels, run_row
from dbcluster.pipeline.tables.versions import version_tables


@dataclass(frozen=True)
class Part:
    """Rows that were clustered together, as a model needs them: a group, or all of a run."""

    clustering: Clustering
    numbers: Labels  # by label, the number that users see
    features: list[Column]
    described: list[Column]
    group_value: str | None = None

    def sizes(self) -> dict[int | None, int]:
        """By cluster number, and None for any noise."""
        sizes = dict(zip(self.numbers.tolist(), self.clustering.sizes.tolist(), strict=True))
        n_noise = len(self.clustering.labels) - sum(sizes.values())
        return sizes | {None: n_noise} if n_noise else sizes


@dataclass(frozen=True)
class Outcome:
    job: Job
    row: dict[str, Any]  # of the table `runs`
    tables: dict[str, Any]  # the others, by name
    keys: Keys  # of the labelled rows
    labels: RowLabels
    parts: list[Part]  # none if it can never be a model's
    scored_by: StoredVersion | None
    version_tables: Callable[[], Tables] = dict  # makes those that only a model needs

    @property
    def n_source_rows(self) -> int:
        return self.row["n_rows"] + self.row["n_excluded"]

    @property
    def seed(self) -> int:
        return self.row["options"]["seed"]


def lay_out(run: Run) -> Outcome:
    data, labelling = run.data, run.labelling
    parts = []
    if run.job.needs_version_tables:
        assert data.prepared
        labels_only = Clustering(labelling.clustering.labels)
        described = data.described if run.job.model else []
        parts = [Part(labels_only, labelling.numbers, data.prepared.features, described)]
    scorer = run.scored_by.stored if run.scored_by else None
    row, tables, labels = run_row(run), result_tables(run), row_labels(run)
    later = partial(version_tables, run)
    return Outcome(run.job, row, tables, data.keys, labels, parts, scorer, later)
