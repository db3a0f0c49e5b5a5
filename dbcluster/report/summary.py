"""What the run did: its title, its opening sentence, its columns and its settings."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dbcluster.algorithms import ALGORITHMS
from dbcluster.report.queries import Record, Results
from dbcluster.report.roster import Roster
from dbcluster.report.wording import counted, figure, listed, percent

_MOST_COLUMNS = 100
_ROLES = {
    "feature": "Clustered on",
    "described": "Only described",
    "labels": "Gave the labels",
    "truth": "Known classes",
    "group": "Forms the groups",
    "weight": "Weights the rows",
    "key": "Names the rows",
    "ignored": "Left out",
}


class Use(NamedTuple):
    """Columns that were treated alike, for one reason."""

    columns: str
    treatment: str
    reason: str


def title(results: Results, roster: Roster) -> str:
    run = results.run
    if run.task == "score":
        return f"{run.source}, scored by {run.model}"
    found = counted(roster.count, roster.noun) if roster.count else f"No {roster.noun}s"
    return f"{found} in {run.source}"


def opening(results: Results, roster: Roster) -> Iterator[str]:
    run = results.run
    rows, groups = counted(run.n_rows, "row"), counted(roster.count, roster.noun)
    names = listed([_feature_name(each) for each in results.features], most=4)
    basis = f" by {names}" if names else ""
    match run.task:
        case "evaluate":
            yield f"The labels in the column {run.labels} put {rows} in {groups}."
            if names:
                yield f"They are measured{basis}."
        case "cut":
            height = run.settings["height"]
            where = "" if height is None else f" at height {figure(height, 6)}"
            yield f"Cutting the tree of run {run.base_run}{where} put {rows} in {groups}{basis}."
        case "score":
            yield f"Version {run.version} of {run.model} placed {rows} in its {groups}{basis}."
            if run.is_partial:
                yield f"That is only part of the {run.n_total:,} rows that it has labelled."
        case _:
            method = ALGORITHMS[run.algorithm].title
            linkage = f" with {run.linkage} linkage" if run.linkage else ""
            if roster.count:
                yield f"{method}{linkage} grouped {rows} into {groups}{basis}."
            else:
                yield f"{method} found no {roster.noun} among {rows}{basis}."
    if run.group_by:
        yield f"Each value of {run.group_by} has its own: {counted(run.n_groups, 'group')} in all."
    if weight := run.settings.get("row_weight"):
        yield f"Rows count by their {weight}."
    if run.n_excluded:
        yield f"The run left out {counted(run.n_excluded, 'row')}."


def column_uses(results: Results) -> dict[str, list[Use]]:
    """By role. A role that has no entry above still shows, under its own name."""
    alike = defaultdict(list)
    for each in results.columns:
        alike[each.role, each.treatment or "", each.reason or ""].append(each.column_name)
    uses: dict[str, list[Use]] = {heading: [] for heading in _ROLES.values()}
    for (role, treatment, reason), names in alike.items():
        if len(names) > 1:
            reason = re.sub(r"^it\b", "each", reason)
        use = Use(listed(names, _MOST_COLUMNS), treatment, reason)
        uses.setdefault(_ROLES.get(role, role), []).append(use)
    return {heading: found for heading, found in uses.items() if found}


def reduction(results: Results) -> str:
    if not (reduce := results.run.settings.get("reduce")):
        return ""
    if reduce >= 1:
        return f"The features were condensed to {counted(int(reduce), 'principal component')}."
    return (
        "The features were condensed to the principal components that hold "
        f"{percent(reduce)} of their variation."
    )


def reason_for_k(results: Results) -> str:
    if results.run.task == "score":
        return ""
    reason = results.run.k_reason or ""
    if results.k_scores and not reason:  # runs of 0.1.0 stored none, and knew one way to choose
        reason = "It has the highest mean silhouette."
    # A manager does not know the letter k, so it becomes "the number".
    reason = re.sub(r"(own )?\bk(?= |,)", lambda found: f"{found[1] or 'the '}number", reason)
    return reason[:1].upper() + reason[1:]


def settings(results: Results) -> dict[str, str]:
    run, features = results.run, results.features
    unlisted = [] if results.columns else features  # runs of 0.1.0 have no `run_columns`
    shown = {
        "Source": run.source,
        "Key": run.key,
        "Features": listed([_feature_name(each) for each in unlisted], _MOST_COLUMNS),
        "Log of": listed([each.feature for each in unlisted if each.log], _MOST_COLUMNS),
        "Algorithm": run.algorithm,
        "Linkage": run.linkage,
        "Distance": (features or run.distance_name == "precomputed") and run.distance_name,
        "Scale": features and run.settings["scale"],
        "Weights": ", ".join(f"{name}: {w:g}" for name, w in run.settings["weights"].items()),
        "Minimum points": run.min_points,
        "Seed": run.task != "score" and str(run.settings["seed"]),
        "Owner": run.owner,
    }
    return {name: str(value) for name, value in shown.items() if value}


def _feature_name(feature: Record) -> str:
    if feature.kind == "vector":
        return f"{feature.feature} ({counted(feature.width, 'dimension')})"
    return feature.feature
