"""Where the client starts: a database that has dbcluster, or a throwaway one."""

import os
import subprocess
import sys
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, Self

from psycopg.abc import Params
from sqlalchemy import URL, Engine, event

from dbcluster.client.errors import BadRequestError, ClientError
from dbcluster.client.model import Model
from dbcluster.client.run import Run
from dbcluster.client.session import Query, Session, translated_errors
from dbcluster.client.submit import submit
from dbcluster.client.views import HasViews, View
from dbcluster.client.waiting import status_line
from dbcluster.db.connect import open_engine, pin_settings
from dbcluster.db.schema.access import require_access
from dbcluster.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

Columns = Iterable[Hashable] | None
Key = Hashable | list[Hashable]


class Database(HasViews):
    """Get one from `connect()` or `local()`. It holds no transaction open between calls."""

    jobs = View("id")
    runs = View("run_id")
    models = View("model")
    workers = View("started_at")
    queue = View("array_position('{queued, running, succeeded, failed}', status)")
    options = View("option")

    def __init__(self, engine: Engine, close: Callable[[], None], url: str | None = None) -> None:
        super().__init__(Session(engine))
        self.engine = engine
        self.url = url  # of a local one, for other tools
        self._close = close

    def run(
        self,
        source: "str | DataFrame",
        features: Columns = None,
        *,
        key: Key = None,
        algorithm: str | None = None,
        k: int | None = None,
        truth: Hashable = None,
        model: str | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Run:
        """Cluster a table, named as in SQL, or a DataFrame. Other keywords are options."""
        arguments = {"key": key, "algorithm": algorithm, "k": k, "truth": truth, "model": model}
        return self.submit(source, features, **arguments, **options).wait(timeout)

    def submit(self, source: "str | DataFrame", features: Columns = None, **request: Any) -> Run:
        """As `run`, but it does not wait."""
        arguments = {
            name: request.pop(name, None) for name in ("key", "algorithm", "k", "truth", "model")
        }
        return submit(self._session, "submit", source, arguments | {"features": features}, request)

    def evaluate(
        self,
        source: "str | DataFrame",
        labels: Hashable,
        features: Columns = None,
        *,
        key: Key = None,
        truth: Hashable = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Run:
        """Measure and explain the labels in a column, which were made elsewhere."""
        arguments = {"labels": labels, "features": features, "key": key, "truth": truth}
        return submit(self._session, "evaluate", source, arguments, options).wait(timeout)

    def get_run(self, run_id: int) -> Run:
        return Run(self._session, int(run_id))

    def model(self, name: str) -> Model:
        """Raises if there is none that you may read."""
        return Model(self._session, Model(self._session, name).info["model"])

    def query(self, query: Query, arguments: Params | None = None) -> "DataFrame":
        """The rows of any SELECT, with psycopg's placeholders."""
        return self._session.frame(query, arguments)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(where: str | URL | Engine | None = None) -> Database:
    """By a URL or a SQLAlchemy engine; by default DBCLUSTER_URL, or else libpq's PG* variables."""
    try:
        engine, close = _engine_for(os.environ.get("DBCLUSTER_URL", "") if where is None else where)
        with translated_errors(), engine.connect() as connection:
            require_access(connection)
    except InputError as error:
        raise BadRequestError(str(error)) from None
    return Database(engine, close)


def _engine_for(where: str | URL | Engine) -> tuple[Engine, Callable[[], None]]:
    """With a way to close it. The user's own engine is borrowed, and stays as it is."""
    if isinstance(where, Engine) and where.driver == "psycopg":
        borrowed = where.execution_options(isolation_level="READ COMMITTED")
        event.listen(borrowed, "begin", pin_settings)
        return borrowed, lambda: None
    url = where.url if isinstance(where, Engine) else where
    engine = open_engine(url.render_as_string(hide_password=False) if isinstance(url, URL) else url)
    return engine, engine.dispose


def local() -> Database:
    """A throwaway PostgreSQL with a worker. Both go when it is closed or this process ends."""
    if sys.platform == "win32":
        raise ClientError("local() does not run on Windows. Use WSL, or connect() to a database.")
    # It stops when its input closes, so it cleans up however this process ends.
    keeper = subprocess.Popen(
        [sys.executable, "-m", "dbcluster.local_service"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # an interrupt is for the job at hand
    )
    try:
        url = _await_url(keeper)
    except BaseException:
        _stop(keeper)
        raise
    engine = open_engine(url)

    def close() -> None:
        engine.dispose()
        _stop(keeper)

    return Database(engine, close, url)


def _await_url(keeper: "subprocess.Popen[str]") -> str:
    """Each of its lines is a word, then a message or the URL."""
    assert keeper.stdout
    with status_line() as show:
        for line in keeper.stdout:
            word, _, rest = line.rstrip("\n").partition(" ")
            if word == "ready":
                return rest
            if word == "error":
                raise ClientError(f"{rest}\n{keeper.stdout.read()}".strip())
            show(rest)
    raise ClientError("the local service did not start. Its error output has the cause.")


def _stop(keeper: "subprocess.Popen[str]") -> None:
    with keeper:  # which closes its pipes and waits for it
        keeper.terminate()
