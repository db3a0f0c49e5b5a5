"""What the dashboard should show for a model, worked out from its labels."""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import psycopg2  # Superset's driver, as this runs in its environment

_CURRENT = """
    SELECT row_key, segment_name, run_id, version, assigned_at AT TIME ZONE 'UTC'
    FROM dbcluster.current_assignments WHERE model = %s ORDER BY run_id
"""
_EARLIER = """
    SELECT row_key, segment_name FROM dbcluster.assignment_history
    WHERE model = %s AND version = %s AND run_id < %s ORDER BY run_id
"""
# Those of the first group, which the dashboard opens with.
_SHOWN = """
    SELECT segment_name, colour FROM dbcluster.current_segments WHERE model = %s
    ORDER BY group_value FETCH FIRST ROW WITH TIES
"""


@dataclass(frozen=True)
class Labels:
    version: int
    as_of: datetime
    current: dict[str, str]  # each key's segment
    moves: dict[str, tuple[str, str]]  # in the latest scoring
    n_scored: int  # by the latest scoring; 0 if the version has none
    colours: dict[str, str]  # of the segments that are shown


def read_labels(database: str, model: str) -> Labels:
    with closing(psycopg2.connect(database)) as connection:

        def rows(query: str, *arguments: object) -> Any:
            cursor = connection.cursor()
            cursor.execute(query, [model, *arguments])
            return cursor.fetchall()

        labels = rows(_CURRENT)
        *_, newest_run, version, as_of = labels[-1]
        before = dict(rows(_EARLIER, version, newest_run))
        colours = dict(rows(_SHOWN))
    current = {key: segment for key, segment, *_ in labels}
    moves = {key: (old, current[key]) for key, old in before.items() if old != current[key]}
    n_scored = sum(label[2] == newest_run for label in labels) if before else 0
    return Labels(version, as_of, current, moves, n_scored, colours)
