"""Joins the groups' results into one run. Clusters, nodes and units are numbered on through it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import accumulate
from typing import Any

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.columns import Column
from dbcluster.core.explain.rules.sql_conditions import identifier, literal
from dbcluster.core.prepare import Feature, Recipe
from dbcluster.db.input.chunks import Slot
from dbcluster.db.input.keys import Keys
from dbcluster.db.queue import Job
from dbcluster.db.results.copy import Columns, Rows, text_column, with_json
from dbcluster.db.results.labels import RowLabels
from dbcluster.pipeline.groups import summary
from dbcluster.pipeline.groups.split import MAX_CLUSTERS, Group, too_many_clusters
from dbcluster.pipeline.groups.summary import Result, Results
from dbcluster.pipeline.outcome import Outcome, Part
from dbcluster.pipeline.read import Reading
from dbcluster.pipeline.stored_recipe import load_recipe, recipe_tables
from dbcluster.pipeline.tables.versions import distributions
from dbcluster.runtime.processes import collecting_rarely
from dbcluster.runtime.rowwise import Array
from dbcluster.runtime.spill import allocate

# The tables whose rows say which group they are of. In the others, a row's cluster tells.
_WITH_GROUP_NUMBER = {
    "features", "steps", "clusters", "anchors", "nodes", "som_units", "k_scores", "candidates",
    "iterations", "excluded_rows",
}  # fmt: skip

# By column, what each group's numbers are raised by.
Offsets = Mapping[str, list[int]]


class GroupRuns:
    """`found` has each group's result, or the reason for which it was left out."""

    def __init__(self, job: Job, reading: Reading, found: Mapping[Group, Result | str]) -> None:
        self.job, self.reading = job, reading
        self.results = {group: each for group, each in found.items() if isinstance(each, Result)}
        self.left_out = {group: each for group, each in found.items() if isinstance(each, str)}
        kept = np.concatenate([group.rows[each.kept] for group, each in self.results.items()])
        self.order = np.argsort(kept, kind="stable")  # from group by group to that of the keys
        assert reading.source.keys is not None
        self.keys = reading.source.keys.take(kept[self.order])


@collecting_rarely()
def merge(runs: GroupRuns) -> Outcome:
    job, reading, results, left_out = runs.job, runs.reading, runs.results, runs.left_out
    all_keys, [column] = reading.source.keys, reading.source.with_role("group")
    assert all_keys is not None
    row = summary.run_row(job, reading, results)
    if row["k"] > MAX_CLUSTERS:
        raise too_many_clusters(row["k"])
    offsets = _offsets(reading, results)

    tables: dict[str, Any] = {
        "groups": _groups(results, left_out, offsets, row["options"]),
        "metrics": summary.metrics(results, offsets["cluster"], row["k"]),
        "warnings": summary.warnings(results, left_out),
        "run_columns": summary.run_columns(results),
    }
    for group, result in results.items():
        _name_group(result, group, column.slot, row["n_rows"])
    for name in {name: None for each in results.values() for name in each.tables}.keys() - tables:
        tables[name] = _joined(name, results, offsets)
    excluded = [tables["excluded_rows"], _excluded_rows(all_keys, left_out)]
    tables["excluded_rows"] = _concatenated([each for each in excluded if each])

    labels = _labels(results, offsets, runs.order)
    parts = [
        replace(part, numbers=part.numbers + before, group_value=group.value)
        for (group, result), before in zip(results.items(), offsets["cluster"], strict=True)
        for part in result.parts
    ]
    if parts and len(runs.keys):
        assert labels.distances is not None
        _add_drift_tables(job, tables, reading, parts, labels.distances, row["options"]["distance"])
    return Outcome(job, row, tables, runs.keys, labels, parts, reading.version)


def _offsets(reading: Reading, results: Results) -> Offsets:
    def before(counts: Iterable[int]) -> list[int]:
        return [0, *accumulate(counts)][:-1]

    def rows_before(table: str) -> list[int]:
        return before(_length(each.tables.get(table, ())) for each in results.values())

    clusters = before(each.row["k"] for each in results.values())
    if version := reading.version:  # a scoring numbers clusters as its version does
        clusters = [version.groups[group.value or ""].run["clusters_before"] for group in results]
    return {
        "cluster": clusters,
        "unit": rows_before("som_units"),
        "position": rows_before("anchors"),  # the one table of columns that has it
        **dict.fromkeys(("node", "parent", "left_node", "right_node"), rows_before("nodes")),
    }


def _length(table: Rows | Columns) -> int:
    return len(next(iter(table.values()), ())) if isinstance(table, dict) else len(table)


def _groups(
    results: Results, left_out: dict[Group, str], offsets: Offsets, options: dict[str, Any]
) -> Rows:
    as_for_a_run = (
        "algorithm", "k", "n_rows", "n_fitted", "n_excluded", "k_reason", "structure", "converged",
        "labeller",
    )  # fmt: skip
    rows = []
    for i, (group, result) in enumerate(results.items()):
        own, tables = result.row, result.tables
        rows.append(
            {"group_number": group.number, "group_value": group.value, "reason": None}
            | {name: own[name] for name in as_for_a_run}
            | {
                "own_options": {n: v for n, v in own["options"].items() if v != options.get(n)},
                "refit_k": own["settings"] and own["settings"]["k"],
                "clusters_before": offsets["cluster"][i],
                "nodes_before": offsets["node"][i] if tables["nodes"] else None,
                "anchors_before": offsets["position"][i],
                "n_anchors": _length(tables.get("anchors", ())),
                "metrics": {each["metric"]: each["value"] for each in tables["metrics"]},
                "warnings": ", ".join(each["code"] for each in tables["warnings"]) or None,
            }
        )
    nothing = dict.fromkeys(rows[0]) | {"k": 0, "n_rows": 0, "n_fitted": 0}
    rows += [
        nothing
        | {"group_number": group.number, "group_value": group.value}
        | {"reason": reason, "n_excluded": len(group.rows)}
        for group, reason in left_out.items()
    ]
    return [with_json(row) for row in rows if row["n_rows"] or row["n_excluded"]]


def _name_group(result: Result, group: Group, slot: Slot, n_rows: int) -> None:
    """Makes the group's clusters and rules speak of the whole source."""
    assert group.value is not None
    clusters = result.tables["clusters"]
    clusters["share"] = clusters["share"] * (result.row["n_rows"] / max(n_rows, 1))
    for table in filter(None, [clusters, result.tables["projections"]]):
        table["group_value"] = np.full(_length(table), group.value.encode())

    name = identifier(slot.name)
    subject = f"to_jsonb({name}) #>> '{{}}'" if slot.kind == "json" else name
    condition = f"{subject} = {group.value if slot.kind == 'int' else literal(group.value)}"
    for rule in result.tables["rules"]:
        own = rule["condition"]
        rule["condition"] = condition if own == "TRUE" else f"{condition} AND {own}"


def _joined(name: str, results: Results, offsets: Offsets) -> Rows | Columns:
    tables = [each.tables.get(name, ()) for each in results.values()]
    numbers = [group.number for group in results]
    if not any(isinstance(table, dict) for table in tables):
        for table, number, before in zip(tables, numbers, offsets["cluster"], strict=True):
            for row in table:
                if "cluster" in row:
                    row["cluster"] += before
                if name in _WITH_GROUP_NUMBER:
                    row["group_number"] = number
        return [row for table in tables for row in table]

    lengths = [_length(table) for table in tables]
    filled = [table for table, length in zip(tables, lengths, strict=True) if length]
    columns = _concatenated(filled or [table for table in tables if table][:1])
    for column in offsets.keys() & columns.keys():
        _renumber(columns[column], offsets[column], lengths)
    if columns and name in _WITH_GROUP_NUMBER:
        columns["group_number"] = np.repeat(np.array(numbers, np.int32), lengths)
    return columns


def _renumber(numbers: Array, offsets: list[int], lengths: list[int]) -> None:
    """In place. Noise stays as it is."""
    values = np.ma.getdata(numbers)
    values += np.repeat(np.array(offsets, np.int32), lengths) * (values >= 0)


def _concatenated(tables: Sequence[Columns]) -> dict[str, Array]:
    """A column that some of the tables lack is NULL in their rows."""
    columns = {}
    for name, example in {name: each[name] for each in tables for name in each}.items():
        pieces = [
            each[name] if name in each else _nulls(_length(each), example.dtype) for each in tables
        ]
        if len({piece.shape[1:] for piece in pieces}) > 1:  # as where groups differ in categories
            rows = (row if piece.ndim == 2 else () for piece in pieces for row in piece)
            columns[name] = np.fromiter(rows, object)
        elif any(isinstance(piece, np.ma.MaskedArray) for piece in pieces):
            nulls = np.concatenate([np.ma.getmaskarray(piece) for piece in pieces])
            values = np.concatenate([np.ma.getdata(piece) for piece in pieces])
            columns[name] = np.ma.masked_array(values, nulls)
        else:
            columns[name] = np.concatenate(pieces)
    return columns


def _nulls(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ma.masked_array(np.zeros(length, dtype), True)


def _excluded_rows(keys: Keys, left_out: dict[Group, str]) -> Columns:
    if not left_out:
        return {}
    reasons = np.ma.getdata(text_column(list(left_out.values())))
    lengths = [len(group.rows) for group in left_out]
    return {
        "row_key": keys.take(np.concatenate([group.rows for group in left_out])).as_bytes(),
        "reason": np.repeat(reasons, lengths),
        "group_number": np.repeat(np.array([each.number for each in left_out], np.int32), lengths),
    }


def _labels(results: Results, offsets: Offsets, order: Ints) -> RowLabels:
    """Where only some groups have a figure, such as a probability, it is NaN for the others."""
    lengths = [each.row["n_rows"] for each in results.values()]
    merged: dict[str, Any] = {}
    for name in (field.name for field in fields(RowLabels)):
        pieces = [getattr(each.labels, name) for each in results.values()]
        if all(piece is None for piece in pieces):
            continue
        values = np.concatenate(
            [np.full(n, np.nan) if p is None else p for p, n in zip(pieces, lengths, strict=True)]
        )
        if name in ("clusters", "units"):
            _renumber(values, offsets[name.removesuffix("s")], lengths)
        merged[name] = np.take(values, order, out=allocate(len(values), values.dtype))
    return RowLabels(**merged)


def _add_drift_tables(
    job: Job,
    tables: dict[str, Any],
    reading: Reading,
    parts: list[Part],
    distances: Floats,
    distance: Any,
) -> None:
    """Drift is measured over all groups. For that, group 0 lists the features with no steps."""
    by_name = [{column.name: column for column in part.features} for part in parts]
    if version := reading.version:
        recipe, fitted = load_recipe(version.recipe), version.distributions
        columns = [_stacked([each[f.name] for each in by_name]) for f in recipe.features]
    else:
        largest = max(parts, key=lambda part: len(part.clustering.labels))
        columns = [_stacked([each[f.name] for each in by_name]) for f in largest.features]
        features = [
            Feature(each.name, each.kind, each.width, list(each.categories), 1.0, [])
            for each in columns
        ]
        recipe, fitted = Recipe(features, distance, "auto"), []
        tables["features"] += [
            {**row, "group_number": 0} for row in recipe_tables(recipe)["features"]
        ]
    tables["distributions"] = distributions(job, columns, recipe, distances, fitted)


def _stacked(columns: list[Column]) -> Column:
    """One feature, from each group."""
    first = replace(columns[0], weights=np.concatenate([each.weights for each in columns]))
    if first.kind == "vector":
        return columns[0]  # which has no bins
    if first.kind != "category":
        return replace(first, values=np.concatenate([each.values for each in columns]))
    names = sorted({name for each in columns for name in each.categories})
    code_of = {name: code for code, name in enumerate(names)}
    values = [
        np.array([*map(code_of.get, each.categories), np.nan])[
            np.nan_to_num(each.values, nan=-1).astype(np.int64)
        ]
        for each in columns
    ]
    return replace(first, values=np.concatenate(values), categories=tuple(names))
