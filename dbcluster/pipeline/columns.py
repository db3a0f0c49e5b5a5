"""Gives each of the source's columns its part in a run, and keeps the reasons for `run_columns`."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import Column, Kind
from dbcluster.core.data.weights import NO_WEIGHTS
from dbcluster.core.explain.keywords import is_free_text, is_name
from dbcluster.core.prepare import Recipe
from dbcluster.core.prepare.cleaning import clean, clean_as_before
from dbcluster.core.prepare.column_choice import Choice, choose_columns
from dbcluster.core.prepare.defaults import resolve_options, treatments
from dbcluster.core.prepare.numeric_codes import with_codes_as_categories
from dbcluster.core.prepare.survey import Survey, map_columns, survey_columns
from dbcluster.core.prepare.treatments import repairs_in_words, steps_in_words
from dbcluster.db.input.keys import Keys
from dbcluster.db.input.source import Field, Source
from dbcluster.db.queue import Job
from dbcluster.db.results.copy import Rows
from dbcluster.errors import InputError, UnfitRowsError
from dbcluster.options import Options

# The options that a stored recipe has already settled.
_SETTLED = ("distance", "scale", "missing", "log", "weights", "clean", "reduce")
# In fewer rows than this, a feature may well be missing throughout by chance.
_MANY_ROWS = 100


@dataclass(frozen=True)
class Parts:
    """The repaired columns, for all of the source's rows."""

    features: list[Survey]
    described: list[Column]
    options: Options  # with the choices filled in
    choices: dict[str, Choice] = field(default_factory=dict)  # of the candidates, by name

    @property
    def used(self) -> list[Column]:
        return [each.column for each in self.features] + self.described


def as_column(field: Field, weights: Floats = NO_WEIGHTS) -> Column:
    slot = field.slot
    kind = cast(Kind, "vector" if slot.channel == "vectors" else slot.kind)
    return Column(
        slot.name, kind, field.values, field.names, slot.needs_cast, slot.expression,
        slot.is_single, weights=weights,
    )  # fmt: skip


def choose_parts(job: Job, source: Source, weights: Floats, options: Options) -> Parts:
    """For a run that prepares its rows anew."""
    if job.task == "evaluate" and options.clean is None:
        # No fit is there to keep far rows out of, and every labelled row must be measured.
        options = options.model_copy(
            update={"clean": [each for each in treatments(options) if each != "far_rows"]}
        )
    named, candidates, described = (
        _surveys(source, role, weights, options) for role in ("feature", "candidate", "describe")
    )
    choices = {}
    if candidates:
        treated = {*options.weights, *([] if options.log == "auto" else options.log)}
        choices = choose_columns(candidates, treated, fills_gaps=options.missing == "auto")
    named += [each for each in candidates if choices[each.column.name].role == "feature"]
    if not named and not (job.task == "evaluate" and source.with_role("truth")):
        raise _nothing_to_cluster(job, choices)

    if len(weights):  # what a column is goes by its rows, and how to treat it by their copies
        named = survey_columns([each.column for each in named], weights)
    # These linkages need the Euclidean distance.
    allows_globe = options.linkage not in ("ward", "centroid") and (
        job.algorithm is None or "haversine" in job.traits.distances
    )
    features, options = resolve_options(named, options, allows_globe)
    if job.model and options.missing == "auto":
        _require_values([each for each in features if options.weights.get(each.column.name) != 0])
    if options.distance == "haversine":
        choices |= {
            each.column.name: Choice("described", "it names the places")
            for each in candidates
            if each.column.name in _place_columns(job) and not each.is_constant
        }
    described += [each for each in candidates if choices[each.column.name].role == "described"]
    columns = _to_describe_by(job, described)
    options = options.model_copy(update={"describe": [column.name for column in columns]})
    return Parts(features, columns, options, choices)


def parts_as_before(
    job: Job,
    source: Source,
    weights: Floats,
    options: Options,
    recipe: Recipe,
    stored: dict[str, Any],
) -> Parts:
    """For a cut or a scoring. `stored` are the options of the run that fitted the recipe."""
    settled: dict[str, Any] = {"clean": []} | {
        name: stored[name] for name in _SETTLED if name in stored
    }
    if job.task == "cut":
        settled["describe"] = stored["describe"]
    options = options.model_copy(update=settled)
    given = {
        each.slot.name: as_column(each, weights)
        for role in ("feature", "candidate", "describe")
        for each in source.with_role(role)
    }
    features = [clean_as_before(given[each.name], each) for each in recipe.features]
    surveys = survey_columns(features)
    if job.task == "score" and recipe.missing == "auto" and len(features[0].values) >= _MANY_ROWS:
        pairs = zip(surveys, recipe.features, strict=True)
        _require_values([survey for survey, fitted in pairs if fitted.weight > 0])
    described = survey_columns([given[name] for name in options.describe])
    reason = f"as in run {job.base_run}"
    choices = dict.fromkeys(given, Choice("ignored", reason))
    choices |= dict.fromkeys(options.describe, Choice("described", reason))
    choices |= {each.name: Choice("feature", reason) for each in features}
    repaired = [clean(each, treatments(options)) for each in described]
    return Parts(surveys, _to_describe_by(job, repaired), options, choices)


def _to_describe_by(job: Job, described: list[Survey]) -> list[Column]:
    """Codes are profiled as categories. A column that the request names keeps its type."""
    asked = {name.lower() for name in job.asked.get("options", {}).get("describe") or ()}
    return [
        each.column if each.column.name.lower() in asked else with_codes_as_categories(each)
        for each in described
    ]


def _place_columns(job: Job) -> set[str]:
    return {entry["name"] for entry in job.columns if entry.get("names_places")}


def keys_as_place_names(job: Job, keys: Keys, options: Options) -> list[Column]:
    """The key as one more column to describe by, where it is the name of each place."""
    if options.distance != "haversine" or job.key not in _place_columns(job):
        return []
    names = tuple(map(keys.text, range(len(keys))))
    column = Column(job.key, "category", np.arange(len(keys), dtype=np.float64), names)
    # Any other text would get profiles or keywords, in which forget() does not look for keys.
    return [column] if is_free_text(column) and is_name(column) else []


def _require_values(features: list[Survey]) -> None:
    """An emptied column is a broken load. To go on without it would move rows between segments."""
    for each in features:
        if each.is_empty:
            raise UnfitRowsError(
                f'"{each.column.name}" is missing in every row. Fill it in, or fit the model '
                "with features that leave it out."
            )


def _surveys(source: Source, role: str, weights: Floats, options: Options) -> list[Survey]:
    assert source.keys is not None
    surveys = survey_columns([as_column(each, weights) for each in source.with_role(role)])
    return map_columns(lambda each: clean(each, treatments(options)), surveys, len(source.keys))


def _nothing_to_cluster(job: Job, choices: dict[str, Choice]) -> InputError:
    reasons = "".join(f' "{name}" was left out, as {why}.' for name, (_, why) in choices.items())
    return InputError(
        f"there are no features to cluster on in {job.source}. Name some, as "
        f"features => '{{a, b}}'.{reasons[:1000]}"
    )


def column_rows(job: Job, parts: Parts, recipe: Recipe | None) -> Rows:
    """The rows of `run_columns`: what SQL decided from the catalog, and what was decided here."""
    words = {column.name: repairs_in_words(column) for column in parts.used}
    if recipe:
        for feature in recipe.features:
            words[feature.name] += steps_in_words(feature, recipe)
    is_asked = {
        "feature": "features" in job.asked,
        "described": "describe" in job.asked.get("options", {}),
        "weight": "row_weight" in job.asked.get("options", {}),
    }

    rows = []
    for position, entry in enumerate(job.columns, start=1):
        name = entry["name"]
        role, reason = parts.choices.get(name) or (entry["role"], entry.get("reason"))
        if reason is None:
            origin = "the model has it so" if job.model else "the distance needs it"
            reason = "you named it" if is_asked.get(role, True) else origin
        treatment = ", ".join(words.get(name, ())) or None
        rows.append(
            {
                "position": position,
                "name": name,
                "role": role,
                "treatment": treatment,
                "reason": reason,
            }
        )
    return rows
