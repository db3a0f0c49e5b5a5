"""One role's connection, and the results of a run as that role sees them."""

import numpy as np
import psycopg
import pytest
from psycopg import sql
from psycopg.rows import namedtuple_row
from psycopg.types.json import Jsonb

_ARGUMENTS = {"model", "source", "features", "key", "algorithm", "k", "truth", "labels"}
_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "U": "text"}


class Session:
    def __init__(self, url, work):
        self.url, self.work = url, work
        self.connection = psycopg.connect(url, autocommit=True, cursor_factory=psycopg.ClientCursor)
        self.role = self.connection.info.user

    def execute(self, query, *arguments):
        return self.connection.execute(query, arguments or None)

    def rows(self, query, *arguments):
        cursor = self.connection.cursor(row_factory=namedtuple_row)
        return cursor.execute(query, arguments or None).fetchall()

    def column(self, query, *arguments):
        return [row[0] for row in self.execute(query, *arguments)]

    def value(self, query, *arguments):
        [value] = self.column(query, *arguments)
        return value

    def refusal(self, query, *arguments):
        """The message and hint of the error that the query must raise."""
        with pytest.raises(psycopg.Error) as raised:
            self.execute(query, *arguments)
        return _told(raised.value)

    def load(self, table, points=None, **columns):
        """Make a table. `points` become x1, x2 and so on, and `id` counts from 1 unless given."""
        if points is not None:
            points = np.asarray(points, float).reshape(len(points), -1)
            columns = {f"x{i + 1}": column for i, column in enumerate(points.T)} | columns
        n_rows = len(next(iter(columns.values())))
        columns = {"id": range(1, n_rows + 1)} | columns
        kinds = [
            np.array([v for v in each if v is not None]).dtype.kind for each in columns.values()
        ]
        fields = ", ".join(
            f'"{name}" {_TYPES[kind]}' for name, kind in zip(columns, kinds, strict=True)
        )
        self.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({fields})")
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in zip(*(np.array(each, object) for each in columns.values()), strict=True):
                copy.write_row(row)
        return table

    def submit(self, source, function="submit", **request):
        """Names that are not arguments of the function are options."""
        named = {name: value for name, value in request.items() if name in _ARGUMENTS}
        options = {name: value for name, value in request.items() if name not in _ARGUMENTS}
        named |= {"source": source, "options": Jsonb(options)}
        arguments = sql.SQL(", ").join(
            sql.SQL("{} => {}").format(sql.Identifier(name), value) for name, value in named.items()
        )
        return self.value(sql.SQL("SELECT dbcluster.{}({})").format(sql.SQL(function), arguments))

    def job(self, run_id):
        [job] = self.rows("SELECT * FROM dbcluster.jobs WHERE id = %s", run_id)
        return job

    def finish(self, run_id):
        """Work the queue in this process, and require that the job succeeds."""
        self.work()
        job = self.job(run_id)
        assert job.status == "succeeded", job.error
        return Result(self, run_id)

    def fit(self, source, **request):
        return self.finish(self.submit(source, **request))

    def evaluate(self, source, **request):
        return self.finish(self.submit(source, "evaluate", **request))

    def score(self, model, source, **request):
        return self.finish(self.submit(source, "score", model=model, **request))

    def cluster(self, points, **request):
        """Fit rows as they are given, with no scaling."""
        return self.fit(self.load("points", points), **{"scale": "none"} | request)

    def rejection(self, source, function="submit", **request):
        """The error of a job that must be refused when it is inserted."""
        with pytest.raises(psycopg.Error) as raised:
            self.submit(source, function, **request)
        return _told(raised.value)

    def failure(self, source, function="submit", **request):
        """The error of a job that is accepted and must then fail, at its first attempt."""
        run_id = self.submit(source, function, **request)
        self.work()
        job = self.job(run_id)
        assert (job.status, job.attempts) == ("failed", 1)
        assert not Result(self, run_id).view("runs")
        return job.error


class Result:
    def __init__(self, session, run_id):
        self.session, self.id = session, run_id

    def view(self, name, order="1"):
        query = f"SELECT * FROM dbcluster.{name} WHERE run_id = %s ORDER BY {order}"
        return self.session.rows(query, self.id)

    def values(self, view, column, order):
        return [getattr(row, column) for row in self.view(view, order)]

    def cut(self, k=None, height=None):
        query = "SELECT dbcluster.cut(%s, %s, %s)"
        return self.session.finish(self.session.value(query, self.id, k, height))

    @property
    def run(self):
        [run] = self.view("runs")
        return run

    @property
    def assignments(self):
        return self.view("assignments", 'key_int, key_uuid, key_text COLLATE "C"')

    @property
    def labels(self):
        return [row.cluster for row in self.assignments]

    @property
    def groups(self):
        """Each cluster's keys, by its number."""
        groups = {}
        for row in self.assignments:
            groups.setdefault(row.cluster, []).append(row.key_text or row.key_uuid or row.key_int)
        return dict(sorted(groups.items()))

    @property
    def partition(self):
        return sorted(self.groups.values())

    @property
    def centres(self):
        values = self.values("centroids", "value", "cluster, length(feature), feature")
        return np.array(values, float).reshape(self.run.k, -1)

    @property
    def heights(self):
        return self.values("merges", "height", "step")

    @property
    def metrics(self):
        return {row.metric: row.value for row in self.view("metrics")}

    @property
    def warnings(self):
        return {row.code: row.message for row in self.view("warnings")}


def _told(error):
    return f"{error.diag.message_primary}. {error.diag.message_hint or ''}"
