"""The errors that users are meant to read."""


class InputError(Exception):
    """The request cannot work as given, so a retry is pointless.

    The message names the cause and the remedy.
    """
