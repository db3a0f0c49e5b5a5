"""Wakes a worker when a job arrives. Only a hint: behind a transaction pooler it stays silent."""

from contextlib import suppress

from sqlalchemy import Connection, Engine

from dbcluster.db.connect import DATABASE_ERRORS, driver


class Doorbell:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine.execution_options(isolation_level="AUTOCOMMIT")
        self._connection: Connection | None = None

    def reset(self) -> None:
        """Forget the rings so far. Call it before looking for jobs, so that none is missed."""
        try:
            if self._connection is None:
                self._connection = self._engine.connect()
                self._connection.exec_driver_sql("LISTEN dbcluster_jobs")
            list(driver(self._connection).notifies(timeout=0))
        except DATABASE_ERRORS:
            self.close()

    def sockets(self) -> list[int]:
        """What becomes readable at a ring."""
        return [driver(self._connection).fileno()] if self._connection else []

    def close(self) -> None:
        if self._connection is not None:
            with suppress(*DATABASE_ERRORS):
                self._connection.invalidate()
                self._connection.close()
        self._connection = None
