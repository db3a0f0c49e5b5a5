"""A clustering service for PostgreSQL. `connect()` or `local()` gives its Python client."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dbcluster.client.database import Database, connect, local
    from dbcluster.client.errors import (
        BadRequestError,
        ClientError,
        JobFailedError,
        JobWarning,
        NotFoundError,
        NoWorkerError,
        PermissionDeniedError,
        TransactionError,
        WaitTimeoutError,
    )
    from dbcluster.client.model import Model
    from dbcluster.client.run import Run

__all__ = [
    "BadRequestError",
    "ClientError",
    "Database",
    "JobFailedError",
    "JobWarning",
    "Model",
    "NoWorkerError",
    "NotFoundError",
    "PermissionDeniedError",
    "Run",
    "TransactionError",
    "WaitTimeoutError",
    "connect",
    "local",
]


def __getattr__(name: str) -> Any:
    """The client is imported on first use, as the worker's modules have no need of it."""
    if name not in __all__:
        raise AttributeError(f"module 'dbcluster' has no attribute {name!r}")
    is_error = name.endswith(("Error", "Warning"))
    return getattr(import_module(f"dbcluster.client.{'errors' if is_error else 'database'}"), name)


def __dir__() -> list[str]:
    return __all__
