"""Work on its way to a Dask worker."""

import io
import pickle
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import cloudpickle
import psycopg
from numba.core.dispatcher import Dispatcher
from sqlalchemy import Engine

from dbcluster.db.connect import DATABASE_ERRORS, driver_error, explain_error, open_engine
from dbcluster.db.schema.installation import checksum
from dbcluster.errors import InputError, MachineError, UnreachableKError
from dbcluster.runtime.threads import at_most

_CONNECTION_ERRORS = psycopg.OperationalError, psycopg.errors.ConnectionTimeout


class Parcel:
    """It prints as its type alone, as Dask logs the tasks that fail and URLs have passwords."""

    def __init__(self, work: Callable[..., Any], urls: Mapping[Engine, str]) -> None:
        file = io.BytesIO()
        _Pickler(file, urls).dump(work)
        self._content, self._checksum = file.getvalue(), checksum()

    def __call__(self, *arguments: Any) -> Any:
        if self._checksum != checksum():
            raise MachineError(
                "a Dask worker has another release of dbcluster. Install the same one on each."
            )
        try:
            with at_most(1):  # Dask has its own threads
                return pickle.loads(self._content)(*arguments)
        except UnreachableKError:
            raise
        except InputError as error:
            raise InputError(str(error)) from None  # a subclass might not survive the trip
        except DATABASE_ERRORS as error:
            if type(driver_error(error)) not in _CONNECTION_ERRORS:
                raise
            raise psycopg.OperationalError(
                f"a Dask worker has no connection ({explain_error(error)}). Check that each one "
                "can reach the host in the worker's URL, and has the password."
            ) from None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, urls: Mapping[Engine, str]) -> None:
        super().__init__(file)
        self._urls = urls

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Engine):
            return _engine, (self._urls[value],)
        if isinstance(value, Dispatcher):
            return value.py_func.__qualname__  # by name, or each worker would compile it anew
        return super().reducer_override(value)


@cache
def _engine(url: str) -> Engine:
    return open_engine(url)
