"""A named model: its versions, segments and history."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from psycopg import sql

from dbcluster.client.errors import NotFoundError
from dbcluster.client.export import export
from dbcluster.client.keys import key_text
from dbcluster.client.run import BY_KEY, Run
from dbcluster.client.session import Record, Session, as_frame, require_pandas
from dbcluster.client.submit import submit
from dbcluster.client.views import HasViews, View

if TYPE_CHECKING:
    from pandas import DataFrame, Series


class Model(HasViews):
    """Each view is an attribute that gives this model's rows, of every version."""

    runs = View("run_id")
    segments = View("version, segment_id")
    current_assignments = View(BY_KEY)
    current_segments = View("segment_id")
    segment_history = View("as_of, segment_id")
    scorings = View("run_id")
    movement = View("run_id, from_segment_id, to_segment_id")
    moves = View(f"run_id, {BY_KEY}")
    assignment_history = View(f"{BY_KEY}, run_id")
    transitions = View("run_id, from_segment_id, to_segment_id")
    drift = View("run_id, kind, psi DESC NULLS LAST, segment_id, feature, category")
    shares = View("role")

    def __init__(self, session: Session, name: str) -> None:
        super().__init__(session, model=name)
        self.name = name

    @property
    def info(self) -> Record:
        """Its row of the view `models`."""
        query = "SELECT * FROM dbcluster.models WHERE model = %s"
        for row in self._session.records(query, [self.name]):
            return row
        raise NotFoundError(
            f'model "{self.name}" does not exist, or is not shared with you. See dbcluster.models '
            "for the models that you can use."
        )

    @property
    def published(self) -> Run:
        """The fit of the published version."""
        if (run_id := self.info["run_id"]) is None:
            raise NotFoundError(f'model "{self.name}" has no published version. Publish one.')
        return Run(self._session, run_id)

    @property
    def newest_run(self) -> Run:
        """Its last fit or scoring, of any version."""
        query = "SELECT max(run_id) AS id FROM dbcluster.runs WHERE model = %s"
        [newest] = self._session.records(query, [self.info["model"]])
        if newest["id"] is None:
            raise NotFoundError(f'model "{self.name}" has no runs left. Fit it again.')
        return Run(self._session, newest["id"])

    def score(
        self,
        source: "str | DataFrame",
        *,
        key: Hashable | list[Hashable] = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Run:
        """Label a table or a DataFrame with the published version, and store the labels."""
        arguments = {"model": self.name, "key": key}
        return submit(self._session, "score", source, arguments, options).wait(timeout)

    def predict(self, rows: "DataFrame | Series[Any] | Mapping[Any, Any]") -> "DataFrame":
        """The segment of each row. It needs no worker and stores nothing."""
        return self._for_each_row("predict", rows)

    def why(self, rows: "DataFrame | Series[Any] | Mapping[Any, Any]") -> "DataFrame":
        """For each row, how far each feature speaks for its segment and against the runner-up."""
        return self._for_each_row("why", rows)

    def name_segment(self, segment_id: int, name: str) -> None:
        self._session.call("name_segment", model=self.name, segment_id=int(segment_id), name=name)

    def publish(self, version: int) -> None:
        self._session.call("publish", model=self.name, version=int(version))

    def share(self, role: str) -> None:
        self._session.call("share", model=self.name, role=role)

    def unshare(self, role: str) -> None:
        self._session.call("unshare", model=self.name, role=role)

    def prune(self, keep: int) -> int:
        """Delete all versions but the newest `keep` and the published one. Gives their number."""
        return self._session.call("prune", model=self.name, keep=int(keep))

    def forget(self, key: Any) -> int:
        """Remove one row from all that the model stores. Gives the number of labels removed."""
        return self._session.call("forget", model=self.name, row_key=key_text(key))

    def delete(self) -> None:
        self._session.call("delete_model", model=self.name)

    def export(
        self,
        path: str | PathLike[str],
        *,
        segment: str | int | None = None,
        columns: Sequence[str] = (),
        source: str | None = None,
    ) -> int:
        """As `Run.export`, with each row's current segment."""
        version = self.published.info["version"]
        newest = [run for run in self.records("runs") if run["version"] == version][-1]
        return export(self._session, newest, True, Path(path), segment, columns, source)

    def __repr__(self) -> str:
        return f"<dbcluster.Model {self.name!r}>"

    def _repr_html_(self) -> str | None:
        return self.newest_run._repr_html_()

    def _for_each_row(self, function: str, rows: Any) -> "DataFrame":
        """The rows that a SQL function gives for each of `rows`, under that row's index."""
        from dbcluster.client.upload import TABLE, upload

        pd = require_pandas()
        frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame([rows])
        with self._session.transaction() as connection:
            position = sql.Identifier("t", upload(connection, frame).position)
            query = sql.SQL(
                "SELECT {0}, f.* FROM {1} AS t, {2}({3}, to_jsonb(t.*)) WITH ORDINALITY AS f "
                "ORDER BY {0}, f.ordinality"
            )
            names = sql.Identifier(TABLE), sql.Identifier("dbcluster", function)
            found = as_frame(connection.execute(query.format(position, *names, self.name)))
        return found.iloc[:, 1:-1].set_axis(frame.index[found.iloc[:, 0].to_numpy(int)])
