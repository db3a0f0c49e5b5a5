"""The three kinds of error that users are meant to read. Each names the cause and the remedy."""


class DbclusterError(Exception):
    """Its message is fit to show as it is."""


class InputError(DbclusterError):
    """A bad request: it cannot work as given, so a retry is pointless."""


class UnfitRowsError(InputError):
    """These rows are too few, too alike or too empty. A group of such rows is left out."""


class UnreachableKError(UnfitRowsError):
    """These rows cannot give this many clusters. The only error that a sweep over k may skip."""


class MachineError(DbclusterError):
    """A fault of the machinery, such as a full disk or a lost Dask cluster."""


class TransientError(MachineError):
    """A fault that may pass, so the job is tried again."""
