"""Reads back what later jobs need of an earlier run: its tree, or its frozen version."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, RowMapping, text

from dbcluster.db.connect import driver
from dbcluster.db.input.chunks import VALUE_KINDS
from dbcluster.db.input.wire import fixed_array
from dbcluster.errors import InputError

_BATCH_VALUES = 1_000_000


@dataclass(frozen=True)
class StoredRecipe:
    """A run's resolved options, and its rows of the tables `features` and `steps`."""

    options: dict[str, Any]
    features: list[RowMapping]
    steps: list[RowMapping]


@dataclass(frozen=True)
class StoredTree:
    recipe: StoredRecipe
    job_options: dict[str, Any]
    run_options: dict[str, Any]
    merges: NDArray[np.float64]  # left node, right node, height, size


@dataclass(frozen=True)
class StoredVersion:
    """Each list has the rows of the table of that name."""

    run: RowMapping
    recipe: StoredRecipe
    families: dict[str, str]  # by kind of column; those of one family are read in the same units
    clusters: list[RowMapping]
    distributions: list[RowMapping]
    anchors: NDArray[np.float64]  # the cluster, then the point


def load_tree(connection: Connection, run_id: int) -> StoredTree:
    run = _run(connection, run_id)
    given = text("SELECT options FROM dbcluster.jobs WHERE id = :id")
    merges = _matrix(
        connection,
        """
        SELECT array_send(
            array_agg(ARRAY[left_node, right_node, height, size]::float8[] ORDER BY node))
        FROM dbcluster_private.nodes WHERE run_id = %s AND node >= %s AND node < %s
        """,
        run_id,
        range(run["n_fitted"] + 1, 2 * run["n_fitted"]),
        width=4,
    )
    recipe = _recipe(connection, run_id)
    return StoredTree(recipe, connection.scalar(given, {"id": run_id}), run["options"], merges)


def load_version(connection: Connection, run_id: int) -> StoredVersion:
    rows = partial(_rows, connection, run_id)
    families = text(
        "SELECT k, dbcluster_private.kind_family(k) FROM unnest(CAST(:kinds AS text[])) k"
    )
    last = rows("anchors", "position DESC LIMIT 1")
    anchors = _matrix(
        connection,
        """
        SELECT array_send(array_agg(cluster::float8 || point ORDER BY position))
        FROM dbcluster_private.anchors WHERE run_id = %s AND position >= %s AND position < %s
        """,
        run_id,
        range(last[0]["position"] + 1 if last else 0),
        width=1 + len(last[0]["point"]) if last else 1,
    )
    return StoredVersion(
        recipe=_recipe(connection, run_id),
        families=dict(connection.execute(families, {"kinds": list(VALUE_KINDS)}).all()),
        clusters=rows("clusters", "cluster"),
        distributions=rows("distributions", "feature"),
        anchors=anchors,
        run=_run(connection, run_id),  # last, to notice a deletion that began meanwhile
    )


def _recipe(connection: Connection, run_id: int) -> StoredRecipe:
    features, steps = (
        _rows(connection, run_id, name, "position") for name in ("features", "steps")
    )
    return StoredRecipe(_run(connection, run_id)["options"], features, steps)


def _rows(connection: Connection, run_id: int, table: str, order: str) -> list[RowMapping]:
    query = f"SELECT * FROM dbcluster_private.{table} WHERE run_id = :id ORDER BY {order}"
    return list(connection.execute(text(query), {"id": run_id}).mappings())


def _run(connection: Connection, run_id: int) -> RowMapping:
    query = text("SELECT * FROM dbcluster_private.runs WHERE run_id = :id")
    run = connection.execute(query, {"id": run_id}).mappings().first()
    if run is None:
        raise InputError(f"run {run_id}, which this job builds on, was deleted. Submit it anew.")
    return run


def _matrix(
    connection: Connection, query: str, run_id: int, numbers: range, width: int
) -> NDArray[np.float64]:
    """The rows that `query` packs, asked for a batch of their `numbers` at a time."""
    size = max(1, _BATCH_VALUES // width)
    batches = [np.empty((0, width))]
    for start in numbers[::size]:
        cursor = driver(connection).execute(query, (run_id, start, start + size), binary=True)
        batches += [fixed_array(data, ">f8", 2) for (data,) in cursor if data]
    return np.concatenate(batches, dtype=np.float64)
