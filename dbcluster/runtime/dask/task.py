"""A function that is sent to a Dask worker and called there."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
from numba.core.dispatcher import Dispatcher

from dbcluster.errors import InputError, UnreachableKError
from dbcluster.runtime.threads import at_most, limit_blas

# As pickle's `reducer_override`: how to rebuild a value on the other side, or NotImplemented.
Reducer = Callable[[Any], Any]


class Task:
    """Holds its function pickled, since Dask logs a task that fails, and ours hold passwords."""

    def __init__(self, work: Callable[..., Any], reducer: Reducer) -> None:
        file = io.BytesIO()
        _Pickler(file, reducer).dump(work)
        self._pickled = file.getvalue()

    def __call__(self, *arguments: Any) -> Any:
        limit_blas()  # never lifted, as the worker's other threads may be running our tasks
        try:
            with at_most(1):  # Dask has its own threads
                return pickle.loads(self._pickled)(*arguments)
        except UnreachableKError:
            raise
        except InputError as error:
            # A subclass with its own constructor would not unpickle.
            raise InputError(str(error)) from None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, reducer: Reducer) -> None:
        super().__init__(file)
        self._reducer = reducer

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Dispatcher):
            return value.py_func.__qualname__  # by name, or each worker would compile it anew
        reduced = self._reducer(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced
