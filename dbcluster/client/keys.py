"""The columns behind a run's key, and their text."""

import csv
import json
from collections.abc import Container

from dbcluster.client.session import Connection

_USUAL_SPELLING = {"TimeZone": "UTC", "DateStyle": "ISO", "extra_float_digits": "1"}


def key_columns(key: str, columns: Container[str]) -> list[str]:
    """`key` is one of the source's `columns`, or several as `(store, "Item No")`."""
    if key in columns or not key.startswith("("):
        return [key]
    return next(csv.reader([key[1:-1]], skipinitialspace=True))


def key_text(key: object) -> str | None:
    """A key as SQL takes it. A tuple or a list is the key of several columns."""
    if not isinstance(key, tuple | list):
        return None if key is None else str(key)
    fields = (str(part).replace("\\", "\\\\").replace('"', '""') for part in key)
    return '("' + '","'.join(fields) + '")'


def spell_keys(connection: Connection, key_spelling: str | None) -> None:
    """For the rest of the transaction, a key that is cast to text reads as the run has it."""
    for name, value in (_USUAL_SPELLING | json.loads(key_spelling or "{}")).items():
        connection.execute("SELECT set_config(%s, %s, true)", (name, value))
