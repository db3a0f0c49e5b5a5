"""A job, and its results once it has succeeded."""

import html
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from psycopg.types.json import Jsonb

from dbcluster.client.errors import NotFoundError
from dbcluster.client.export import export
from dbcluster.client.session import Record, Session, translated_errors
from dbcluster.client.views import HasViews, View
from dbcluster.client.waiting import wait_for

if TYPE_CHECKING:
    from pandas import DataFrame, Series

BY_KEY = 'key_int, key_uuid, key_text COLLATE "C"'


@dataclass(frozen=True)
class FrameRows:
    """What it takes to line results up with the DataFrame that a job was given."""

    index: Any
    keys: list[str]  # each row's `row_key`
    names: dict[str, Hashable]  # the frame's label for each column


class Run(HasViews):
    """Each view is an attribute that gives this run's rows. In a notebook it shows its report."""

    assignments = View(BY_KEY)
    excluded_rows = View("row_key")
    clusters = View("cluster")
    groups = View("group_number")
    group_metrics = View("group_value, metric")
    centroids = View("cluster, feature")
    warnings = View("code, message")
    run_columns = View("position")
    preparation = View("position, element")
    run_phases = View("phase")
    metrics = View("metric")
    cluster_metrics = View("cluster, metric")
    contingency = View("cluster, class")
    k_scores = View("k, metric")
    candidates = View("algorithm, k")
    profiles = View("cluster, rank, category")
    rules = View("cluster")
    keywords = View("cluster, feature, rank")
    exemplars = View("cluster, kind DESC, rank")
    projections = View("cluster, row_key")
    iterations = View("iteration")
    merges = View("step")
    tree_nodes = View("node")
    som_units = View("unit")
    som_weights = View("unit, feature")
    segments = View("segment_id")
    transitions = View("from_segment_id, to_segment_id")
    drift = View("kind, psi DESC NULLS LAST, segment_id, feature, category")

    def __init__(self, session: Session, run_id: int, rows: FrameRows | None = None) -> None:
        super().__init__(session, run_id=run_id)
        self.id = run_id
        self._rows = rows

    @property
    def info(self) -> Record:
        """Its row of the view `runs`."""
        for row in self._session.records(
            "SELECT * FROM dbcluster.runs WHERE run_id = %s", [self.id]
        ):
            return row
        status = self.job["status"]
        raise NotFoundError(f"run {self.id} has no results, as its job's status is {status}.")

    @property
    def job(self) -> Record:
        """Its row of the table `jobs`, which only its owner sees."""
        for row in self._session.records("SELECT * FROM dbcluster.jobs WHERE id = %s", [self.id]):
            return row
        raise NotFoundError(
            f"run {self.id} does not exist, or is not shared with you. See dbcluster.runs for the "
            "runs that you may read."
        )

    @property
    def k(self) -> int:
        return self.info["k"]

    @property
    def labels(self) -> "Series[Any]":
        """Each row's cluster: -1 for noise, and NA if the row was left out.

        It has the index of the DataFrame that was clustered, or else the source's keys.
        """
        info = self.info
        key = "row_key" if self._rows and self._rows.keys else info["key_column"]
        query = f"SELECT {key}, cluster FROM dbcluster.assignments WHERE run_id = %s"
        labels = self._session.frame(query, [self.id]).set_index(key)["cluster"]
        if self._rows and self._rows.keys:
            return labels.reindex(self._rows.keys).set_axis(self._rows.index)
        return labels.sort_index().rename_axis(info["key"])

    @property
    def segment_ids(self) -> "Series[Any]":
        """As `labels`, for a model's run. Unlike clusters, these last from version to version."""
        return self._by_cluster("segment_id", -1).astype("Int64")

    @property
    def segment_names(self) -> "Series[Any]":
        return self._by_cluster("segment_name", "noise")

    def wait(self, timeout: float | None = None) -> Self:
        """Until the job has succeeded, showing its progress. An interrupt cancels the job."""
        try:
            wait_for(self._session, self.id, timeout)
        except KeyboardInterrupt:
            self.cancel()
            raise
        return self

    def cancel(self) -> bool:
        """False if the job had already ended."""
        return self._session.call("cancel", run_id=self.id)

    def cut(self, k: int | None = None, *, height: float | None = None) -> "Run":
        """Cut this run's tree again, with no refit."""
        run_id = self._session.call("cut", run_id=self.id, k=k, height=height)
        return Run(self._session, run_id, self._rows).wait()

    def compare(self, other: "Run | int") -> "DataFrame":
        """The rows that each pair of clusters shares, and the adjusted Rand index of the whole."""
        other_id = other.id if isinstance(other, Run) else int(other)
        return self._session.frame("SELECT * FROM dbcluster.compare(%s, %s)", [self.id, other_id])

    def promote(self, model: str, *, publish: bool = True) -> "Run":
        """Make this run the model's next version, with the same labels. Gives that version."""
        options = Jsonb({"publish": publish})
        run_id = self._session.call("promote", run_id=self.id, model=model, options=options)
        return Run(self._session, run_id, self._rows).wait()

    def delete(self) -> None:
        self._session.call("delete_run", run_id=self.id)

    def export(
        self,
        path: str | PathLike[str],
        *,
        segment: str | int | None = None,
        columns: Sequence[str] = (),
        source: str | None = None,
    ) -> int:
        """Write keys and labels to a .csv or .xlsx file, with `columns` of the source.

        Gives the number of rows.
        """
        return export(self._session, self.info, False, Path(path), segment, columns, source)

    def report(self, path: str | PathLike[str]) -> None:
        """Write the report, as one self-contained HTML page."""
        from dbcluster.report import write_report  # matplotlib is slow to import

        with translated_errors():
            write_report(self._session.engine, self.id, Path(path))

    def __repr__(self) -> str:
        return f"<dbcluster.Run {self.id}>"

    def _repr_html_(self) -> str | None:
        """In a frame, so that the report's styles and the notebook's leave each other alone."""
        from dbcluster.report import render_report

        if not self._session.records("SELECT FROM dbcluster.runs WHERE run_id = %s", [self.id]):
            return None
        with translated_errors():
            page = html.escape(render_report(self._session.engine, self.id))
        style = "width: 100%; height: 80vh; border: 0; resize: vertical"
        return f'<iframe sandbox title="Run {self.id}" style="{style}" srcdoc="{page}"></iframe>'

    def _by_cluster(self, column: str, of_noise: Any) -> "Series[Any]":
        if self.info["model"] is None:
            raise NotFoundError(
                f"run {self.id} has no segments. Give it a model, or use its labels."
            )
        values = {row["cluster"]: row[column] for row in self.records("clusters")}
        return self.labels.map(values | {-1: of_noise}, na_action="ignore").rename(column)

    def _frame(self, view: View) -> "DataFrame":
        frame = super()._frame(view)
        if self._rows:
            names = self._rows.names
            for column in {"feature", "column_name"} & set(frame.columns):
                frame[column] = frame[column].map(lambda name: names.get(name, name))
        return frame
