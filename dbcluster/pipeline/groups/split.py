"""Parts a job's rows into groups, and gives each the job and the input that it would have alone."""

from dataclasses import dataclass, replace

import numpy as np

from dbcluster.algorithms import ALGORITHMS
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.prepare.column_choice import Choice
from dbcluster.db.input.source import Field, Source
from dbcluster.db.queue import Job
from dbcluster.db.results.stored import Row
from dbcluster.errors import InputError, UnfitRowsError
from dbcluster.options import MAX_GROUPS, MAX_K, Options, is_for_every_fit
from dbcluster.pipeline.columns import choose_parts
from dbcluster.pipeline.read import Reading
from dbcluster.pipeline.row_weights import read_weights
from dbcluster.runtime.rowwise import map_rows
from dbcluster.runtime.spill import adopt

MAX_CLUSTERS = 10 * MAX_K  # of all groups together

_SAME_IN_GROUP = Choice("ignored", "it has one value throughout each group")


@dataclass(frozen=True, eq=False)
class Group:
    number: int  # from 1, in the order of the values
    value: str | None
    rows: Ints  # of the source, ascending


def find_groups(job: Job, column: Field) -> list[Group]:
    """The rows with no value come last, as one more group."""
    names = column.names
    if len(names) > MAX_GROUPS and job.task == "fit":
        raise InputError(
            f'"{column.slot.name}" has {len(names):,} values, over the limit of {MAX_GROUPS:,} '
            "groups. Group by a coarser column, or fit views that each hold some of the groups."
        )
    if len(names) * (job.k or 0) > MAX_CLUSTERS:
        raise too_many_clusters(len(names) * (job.k or 0))
    codes = np.nan_to_num(column.values, nan=len(names)).astype(np.min_scalar_type(len(names)))
    [order] = adopt(np.argsort(codes, kind="stable"))
    rows = np.split(order, np.cumsum(np.bincount(codes, minlength=len(names)))[: len(names)])
    found: list[tuple[str | None, Ints]] = list(zip(names, rows, strict=False))
    if column.slot.kind in ("int", "number"):
        found.sort(key=lambda each: float((each[0] or "").replace("NaN", "inf")))
    if len(rows[-1]):
        found.append((None, rows[-1]))
    return [Group(number, *each) for number, each in enumerate(found, start=1)]


def too_many_clusters(count: int) -> InputError:
    return InputError(
        f"the groups have {count:,} clusters in all, over the limit of {MAX_CLUSTERS:,}. "
        "Give a smaller k, or group by a coarser column."
    )


def with_chosen_columns(job: Job, reading: Reading, groups: list[Group]) -> tuple[Job, Reading]:
    """Where no features are named, they are chosen once, so that all groups have the same."""
    source, options = reading.source, reading.options
    candidates = source.with_role("candidate")
    if job.task != "fit" or not candidates:
        return job, reading
    first_rows = np.empty(len(candidates[0].values), np.int64)
    for group in groups:
        first_rows[group.rows] = group.rows[0]
    treated = {*options.weights, *([] if options.log == "auto" else options.log)}
    choices = {
        each.slot.name: _SAME_IN_GROUP
        for each in candidates
        if each.slot.name not in treated and _equals_rows(each.values, first_rows)
    }
    if len(choices) == len(candidates):  # then each group says why it cannot be clustered
        choices = {}
    fields = [each for each in source.fields if each.slot.name not in choices]
    weights, _ = read_weights(source, needs_some=True)
    parts = choose_parts(job, Source(source.keys, fields), weights, options)
    choices |= parts.choices

    given = {each.slot.name: each for each in fields}
    roles = {each.column.name: "feature" for each in parts.features}
    roles |= {column.name: "describe" for column in parts.described}
    fields = [
        *(
            replace(given[name], slot=given[name].slot.model_copy(update={"role": role}))
            for name, role in roles.items()
        ),
        *(each for each in fields if each.slot.role not in ("feature", "candidate", "describe")),
    ]
    columns = [
        entry | choices[entry["name"]]._asdict() if entry["name"] in choices else entry
        for entry in job.columns
    ]
    return replace(job, columns=columns), replace(reading, source=Source(source.keys, fields))


def _equals_rows(values: Floats, rows: Ints) -> bool:
    def is_equal(own: Floats, others: Ints) -> bool:
        return np.array_equal(own, values[others], equal_nan=True)

    return is_equal(values[:1000], rows[:1000]) and all(map_rows(is_equal, values, rows, size=4096))


def alone(job: Job, reading: Reading, group: Group) -> tuple[Job, Reading]:
    """Raises UnfitRowsError for a group that is not to be run at all."""
    source, options, version, tree = reading.source, reading.options, reading.version, reading.tree
    assert source.keys is not None
    if group.value is None:
        raise UnfitRowsError(f'"{options.group_by}" is NULL')
    if version and not (version := version.groups.get(group.value)):
        raise UnfitRowsError("the model was not fitted on this group. Refit it to add the group.")
    if tree and not (tree := tree.groups.get(group.value)):
        raise UnfitRowsError("the run has no tree for this group.")
    if base := version or tree:
        job = replace(job, algorithm=base.run["algorithm"])
    elif earlier := reading.earlier_groups.get(group.value):
        job, options = _as_refit(job, options, earlier)
    if job.task == "fit" and (n_rows := len(group.rows)) < max(job.k or 0, 2):
        raise UnfitRowsError(
            f"the group is too small: it has {n_rows:,} row{'s' * (n_rows > 1)}, and needs at "
            f"least {max(job.k or 0, 2):,}."
        )
    fields = [_of_rows(each, group.rows) for each in source.fields if each.slot.role != "group"]
    return job, Reading(Source(source.keys.take(group.rows), fields), options, tree, version)


def _as_refit(job: Job, options: Options, earlier: Row) -> tuple[Job, Options]:
    """The group keeps what was chosen for it, as far as `as_refit` in sql/ has allowed."""
    keeps = job.asked["groups_keep"]
    name = earlier["algorithm"] if keeps["algorithm"] else job.algorithm
    algorithm = ALGORITHMS[name or ""]
    k = earlier["refit_k"] if keeps["k"] and algorithm.takes_k else job.k
    kept = {
        option: value
        for option, value in earlier["own_options"].items()
        if keeps["options"]
        and option not in keeps["except"]
        and (is_for_every_fit(option) or algorithm.heeds(option))
        and (option != "distance" or value in algorithm.distances)
    }
    return replace(job, algorithm=name, k=k), options.model_copy(update=kept)


def _of_rows(field: Field, rows: Ints) -> Field:
    """With only the categories that these rows have."""
    values = field.values[rows]
    if not field.names:
        return Field(field.slot, values)
    is_known = ~np.isnan(values)
    codes, values[is_known] = np.unique(values[is_known], return_inverse=True)
    return Field(field.slot, values, tuple(field.names[int(code)] for code in codes.tolist()))
