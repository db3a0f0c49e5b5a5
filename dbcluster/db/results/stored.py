"""Reads back what later jobs need of an earlier run: its tree, or its frozen version."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, text

from dbcluster.db.connect import driver
from dbcluster.db.input.chunks import VALUE_KINDS
from dbcluster.db.input.wire import fixed_array
from dbcluster.db.results.packed_anchors import read_packed_anchors
from dbcluster.errors import InputError

_BATCH_VALUES = 1_000_000

Row = Mapping[Any, Any]


@dataclass(frozen=True)
class StoredRecipe:
    """A run's resolved options, and its rows of the tables `features` and `steps`."""

    options: dict[str, Any]
    features: list[Row]
    steps: list[Row]


@dataclass(frozen=True)
class StoredTree:
    """A grouped run has its trees in `groups`, each as if it had been a run by itself."""

    recipe: StoredRecipe
    job_options: dict[str, Any]
    run: Row
    merges: NDArray[np.float64]  # left node, right node, height, size
    groups: dict[str, "StoredTree"] = field(default_factory=dict)


@dataclass(frozen=True)
class StoredVersion:
    """Each list has the rows of the table of that name.

    A grouped version labels rows by its `groups`, each as if it had been a version by itself.
    """

    run: Row
    recipe: StoredRecipe
    families: dict[str, str]  # by kind of column; those of one family are read in the same units
    clusters: list[Row]
    distributions: list[Row]
    anchors: NDArray[np.float64]  # the cluster, then the point
    groups: dict[str, "StoredVersion"] = field(default_factory=dict)

    @cached_property
    def segment_of(self) -> dict[int, int]:
        """By cluster number."""
        return {row["cluster"]: row["segment_id"] for row in self.clusters}


def load_tree(connection: Connection, run_id: int) -> StoredTree:
    run = _run(connection, run_id)
    groups = load_groups(connection, run_id)
    given = text("SELECT options FROM dbcluster.jobs WHERE id = :id")
    job_options = connection.scalar(given, {"id": run_id})
    merges = _matrix(
        connection,
        """
        SELECT array_send(
            array_agg(ARRAY[left_node, right_node, height, size]::float8[] ORDER BY node))
        FROM dbcluster_private.nodes
        WHERE run_id = %s AND node >= %s AND node < %s AND left_node IS NOT NULL
        """,
        run_id,
        range(1 if groups else run["n_fitted"] + 1, 2 * run["n_fitted"]),
        width=4,
    )
    recipe_of = _recipes(connection, run_id)
    trees, start = {}, 0
    for value, group in groups.items():
        if (before := group["nodes_before"]) is not None:
            stop = start + group["n_fitted"] - 1
            own = merges[start:stop] - [before, before, 0, 0]
            trees[value], start = StoredTree(recipe_of(group), job_options, group, own), stop
    return StoredTree(recipe_of(run), job_options, run, merges, trees)


def load_version(connection: Connection, run_id: int) -> StoredVersion:
    rows = partial(_rows, connection, run_id)
    query = text("SELECT k, dbcluster_private.kind_family(k) FROM unnest(CAST(:kinds AS text[])) k")
    families: dict[str, str] = dict(connection.execute(query, {"kinds": list(VALUE_KINDS)}).all())
    recipe_of, anchors = _recipes(connection, run_id), _anchors(connection, run_id)
    clusters, distributions = rows("clusters", "cluster"), rows("distributions", "feature")

    def of_group(group: Row) -> StoredVersion:
        before, own_anchors = group["clusters_before"], anchors[group["group_number"]]
        own_anchors[own_anchors[:, 0] > 0, 0] -= before
        own: list[Row] = [
            {**row, "cluster": row["cluster"] - before, "share": row["size"] / group["n_rows"]}
            for row in clusters[before : before + group["k"]]
        ]
        return StoredVersion(group, recipe_of(group), families, own, [], own_anchors)

    groups = {value: of_group(each) for value, each in load_groups(connection, run_id).items()}
    run = _run(connection, run_id)  # last, to notice a deletion that began meanwhile
    return StoredVersion(run, recipe_of(run), families, clusters, distributions, anchors[0], groups)


def load_groups(connection: Connection, run_id: int) -> dict[str, Row]:
    """By value, the groups that were clustered. `own_options` are those unlike their run's."""
    run = _run(connection, run_id)
    return {
        row["group_value"]: {**row, "options": run["options"] | row["own_options"]}
        for row in _rows(connection, run_id, "groups", "group_number")
        if row["reason"] is None
    }


def _recipes(connection: Connection, run_id: int) -> Callable[[Row], StoredRecipe]:
    """Gives the recipe for the run's own row, or for that of one of its groups."""
    found: defaultdict[tuple[str, int], list[Row]] = defaultdict(list)
    for table in "features", "steps":
        for row in _rows(connection, run_id, table, "position"):
            found[table, row["group_number"]].append(row)

    def recipe_of(owner: Row) -> StoredRecipe:
        number = owner.get("group_number", 0)
        return StoredRecipe(owner["options"], found["features", number], found["steps", number])

    return recipe_of


def _anchors(connection: Connection, run_id: int) -> Mapping[int, NDArray[np.float64]]:
    """By group number, as the groups' points may differ in length."""
    last = _rows(connection, run_id, "anchors", "position DESC LIMIT 1")
    query = """
        SELECT group_number, array_send(array_agg(cluster::float8 || point ORDER BY position))
        FROM dbcluster_private.anchors WHERE run_id = %s AND position >= %s AND position < %s
        GROUP BY group_number
    """
    batches = defaultdict(list)
    size = max(1, _BATCH_VALUES // (1 + len(last[0]["point"]))) if last else 1
    for start in range(0, last[0]["position"] + 1 if last else 0, size):
        cursor = driver(connection).execute(query, (run_id, start, start + size), binary=True)
        for number, data in cursor:
            batches[number].append(fixed_array(data, ">f8", 2))
    for part in read_packed_anchors(connection, run_id):
        rows = np.column_stack([part["cluster"], part["point"]])
        numbers = part.get("group_number", np.zeros(len(rows), np.int32))
        present, starts = np.unique(numbers, return_index=True)
        for number, own in zip(present.tolist(), np.split(rows, starts[1:]), strict=True):
            batches[number].append(own)
    found = {number: np.concatenate(each, dtype=np.float64) for number, each in batches.items()}
    return defaultdict(lambda: np.empty((0, 1)), found)


def _rows(connection: Connection, run_id: int, table: str, order: str) -> list[Row]:
    query = f"SELECT * FROM dbcluster_private.{table} WHERE run_id = :id ORDER BY {order}"
    return list(connection.execute(text(query), {"id": run_id}).mappings())


def _run(connection: Connection, run_id: int) -> Row:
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
