"""What a grouped run says of all its groups together, in the tables that have one such row."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from dbcluster.core.data.arrays import Bools
from dbcluster.core.prepare.cautions import listed, quoted
from dbcluster.db.queue import Job
from dbcluster.db.results.copy import Rows
from dbcluster.db.results.labels import RowLabels
from dbcluster.pipeline.groups.split import Group
from dbcluster.pipeline.numbering import numbering_of_groups
from dbcluster.pipeline.outcome import Part
from dbcluster.pipeline.read import Reading

_SUMMED = "wss", "bss", "tss"
_MOST_NAMED = 5


@dataclass(frozen=True)
class Result:
    """Of one group, as in `Outcome`. Its clusters are numbered from 1."""

    row: dict[str, Any]
    tables: dict[str, Any]
    labels: RowLabels
    parts: list[Part]
    kept: Bools | slice  # of the group's rows


Results = dict[Group, Result]


def run_row(job: Job, reading: Reading, results: Results) -> dict[str, Any]:
    rows = [each.row for each in results.values()]
    assert reading.source.keys is not None

    largest = max(rows, key=lambda row: row["n_rows"])
    verdicts: Counter[str | None] = Counter()
    for row in rows:
        verdicts[row["structure"]] += row["n_rows"]

    def shared(name: str, otherwise: Any) -> Any:
        return rows[0][name] if all(row[name] == rows[0][name] for row in rows) else otherwise

    # What was chosen for a group stays with that group.
    options = reading.options.model_dump(exclude={"init"}) | {
        name: largest["options"][name] for name in ("describe", "distance")
    }
    [column] = reading.source.with_role("group")
    settings = largest["settings"]
    n_rows = sum(row["n_rows"] for row in rows)
    k_reason = "Each group has its own k, and k here is their sum. See dbcluster.groups."
    if job.k and shared("k", None):
        k_reason = f"k was given as {job.k} for each group, and k here is their sum."
    return largest | {
        "algorithm": job.algorithm if job.base_run else shared("algorithm", job.algorithm),
        "k": len(reading.version.clusters) if reading.version else sum(row["k"] for row in rows),
        "n_rows": n_rows,
        "n_fitted": sum(row["n_fitted"] for row in rows),
        "n_excluded": len(reading.source.keys) - n_rows,
        "k_reason": None if reading.version else k_reason,
        "structure": verdicts.most_common(1)[0][0],
        "converged": all(row["converged"] for row in rows),
        "options": options,
        "settings": settings and settings | {"k": job.k, "group_kind": column.slot.kind},
        "labeller": None,
        "numbering": numbering_of_groups(rows),
        "axes": shared("axes", ["first axis of the group", "second axis of the group"]),
    }


def metrics(results: Results, clusters_before: list[int], k: int) -> Rows:
    found = defaultdict(list)
    for result, before in zip(results.values(), clusters_before, strict=True):
        for row in result.tables["metrics"]:
            found[row["metric"]].append((row, result.row["n_rows"], before))
    return [_metric(name, entries, len(results), k) for name, entries in found.items()]


def _metric(
    name: str, entries: list[tuple[dict[str, Any], int, int]], n_groups: int, k: int
) -> dict[str, Any]:
    """Each entry is a group's row of `metrics`, its number of rows, and the clusters before it."""
    per_cluster = None
    for row, _, before in entries:
        if (own := row["per_cluster"]) is not None:
            per_cluster = per_cluster or [np.nan] * k
            per_cluster[before : before + len(own)] = own
    known = [(row, n_rows) for row, n_rows, _ in entries if row["value"] is not None]
    value, sample_size, note = None, None, entries[0][0]["note"]
    if known:
        values, sizes = [row["value"] for row, _ in known], [n_rows for _, n_rows in known]
        groups = "the groups" if len(known) == n_groups else f"{len(known):,} of the groups"
        if name in _SUMMED:
            value, note = sum(values), f"The sum over {groups}, each in its own scale."
        else:
            value = float(np.dot(values, np.divide(sizes, sum(sizes))))
            note = f"The mean over {groups}, weighted by their rows."
        if any(row["sample_size"] for row, _ in known):
            sample_size = sum(row["sample_size"] or n_rows for row, n_rows in known)
    return {
        "metric": name,
        "value": value,
        "sample_size": sample_size,
        "note": note,
        "per_cluster": per_cluster,
    }


def warnings(results: Results, left_out: dict[Group, str]) -> Rows:
    """One for each code, in the words of the first group that has it."""
    found: defaultdict[str, dict[Group, str]] = defaultdict(dict)
    for group, result in results.items():
        for row in result.tables["warnings"]:
            found[row["code"]].setdefault(group, row["message"])
    rows = []
    for code, messages in found.items():
        first, message = next(iter(messages.items()))
        if len(set(messages.values())) > 1:
            message = f"For example in {_name(first)}: {message}"
        elif len(messages) == len(results):
            rows.append({"code": code, "message": message})
            continue
        rows.append({"code": code, "message": f"In {_named(list(messages))}. {message}"})
    if left_out:
        n_rows = sum(len(group.rows) for group in left_out)
        message = (
            f"Left out, with {n_rows:,} row{'s' * (n_rows > 1)} in all: {_named(list(left_out))}. "
            "dbcluster.groups and dbcluster.excluded_rows have the reasons."
        )
        rows.insert(0, {"code": "excluded_groups", "message": message})
    return rows


def _named(groups: list[Group]) -> str:
    names = [_name(group) for group in groups[:_MOST_NAMED]]
    if n_more := len(groups) - len(names):
        names.append(f"{n_more:,} more")
    return f"the group{'s' * (len(groups) > 1)} {listed(names)}"


def _name(group: Group) -> str:
    return "NULL" if group.value is None else quoted(group.value)


def run_columns(results: Results) -> Rows:
    """A column has one role in all groups, but its treatment may differ."""
    rows = []
    for same in zip(*(each.tables["run_columns"] for each in results.values()), strict=True):
        counts = Counter(row["treatment"] for row in same)
        treatment = same[0]["treatment"]
        if len(counts) > 1:
            treatment = "; ".join(
                f"{words or 'as it is'} ({count:,} group{'s' * (count > 1)})"
                for words, count in counts.most_common(_MOST_NAMED)
            ) + "; and others" * (len(counts) > _MOST_NAMED)
        rows.append(same[0] | {"treatment": treatment})
    return rows
