"""An exception for each of the service's SQLSTATEs."""

from dbcluster.db.connect import driver_error, explain_error
from dbcluster.errors import DbclusterError


class ClientError(DbclusterError):
    """Any error of the client or the database. Its text is the cause, then the `hint`."""

    def __init__(self, message: str, hint: str | None = None, sqlstate: str | None = None) -> None:
        super().__init__(message)
        self.hint, self.sqlstate = hint, sqlstate


class BadRequestError(ClientError, ValueError):
    """The request cannot work as given."""


class NotFoundError(ClientError, LookupError):
    """No such table, column, job, run, model, version or segment, or none that is yours."""


class PermissionDeniedError(ClientError):
    """Your role may not do that."""


class TransactionError(ClientError):
    """The call cannot work in this transaction."""


class NoWorkerError(ClientError):
    """No worker is alive. The job stays in the queue."""


class WaitTimeoutError(ClientError):
    """The wait timed out. The job goes on."""


class JobFailedError(ClientError):
    """The job failed or was cancelled."""


class JobWarning(UserWarning):
    """What the server says when a job is submitted, such as that it will be long."""


_BY_SQLSTATE = {
    "DC001": BadRequestError,
    "DC002": NotFoundError,
    "DC003": TransactionError,
    "DC004": NoWorkerError,
    "DC005": WaitTimeoutError,
    "DC006": JobFailedError,
    "42P01": NotFoundError,  # undefined_table
    "42703": NotFoundError,  # undefined_column
    "42704": NotFoundError,  # undefined_object
    "42809": BadRequestError,  # wrong_object_type
    "54000": BadRequestError,  # program_limit_exceeded
    "42501": PermissionDeniedError,
}


def translate(error: BaseException) -> ClientError:
    cause = driver_error(error)
    kind = _BY_SQLSTATE.get(cause.sqlstate or "", ClientError)
    return kind(explain_error(error), cause.diag.message_hint, cause.sqlstate)
