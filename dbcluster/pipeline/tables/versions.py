"""The tables that only a model needs. An exploratory run has them too, in case it is promoted."""

from typing import Any

import numpy as np

from dbcluster.core.algorithms.labellers import NO_ROW
from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.columns import Column
from dbcluster.core.data.sampling import sample_rows
from dbcluster.core.models.drift import (
    category_edges,
    decile_edges,
    measure_distribution,
    measure_longitudes,
)
from dbcluster.core.models.samples import stand_ins
from dbcluster.core.prepare import Prepared, Recipe
from dbcluster.core.prepare.recipe import Feature
from dbcluster.core.prepare.survey import map_columns
from dbcluster.core.prepare.transform import original_units, recoder
from dbcluster.db.queue import Job
from dbcluster.db.results.copy import Columns, Rows
from dbcluster.pipeline.computed_run import Run

# Stands beside the features in `drift`, and speaks for vectors, which have no bins of their own.
_DISTANCE = "(distance to centre)"
_EXPLORATORY_ROWS = 100_000  # for the distributions of a run that has no model


def version_tables(run: Run) -> dict[str, Any]:
    prepared, geometry = run.data.prepared, run.review.geometry
    if not (run.job.needs_version_tables and prepared and prepared.features and geometry):
        return {}
    tables: dict[str, Any] = {}
    if not run.options.group_by:  # else they are measured once, over the rows of all groups
        fitted = run.scored_by.stored.distributions if run.scored_by else []
        tables["distributions"] = distributions(
            run.job, prepared.features, prepared.recipe, geometry.internal.distances, fitted
        )
    if not run.scored_by:
        tables |= {"anchors": _anchors(run), "stand_ins": _stand_ins(run, prepared)}
    return tables


def _stand_ins(run: Run, prepared: Prepared) -> Columns:
    means = stand_ins(prepared.space, run.labelling.clustering, run.options.seed)
    if means is None:
        return {}
    centres = original_units(prepared.recipe, means)
    return {"cluster": run.labelling.numbers, "centre": centres, "scaled_centre": means}


def _anchors(run: Run) -> Columns:
    labeller = run.labelling.clustering.labeller
    assert labeller
    columns: dict[str, Any] = {
        "position": np.arange(len(labeller.anchors), dtype=np.int32),
        "cluster": run.labelling.numbered(labeller.labels),
        "point": labeller.anchors,
    }
    if labeller.rows is not None:
        keys = run.data.keys.take(labeller.rows)
        # Integers are slow to spell out, and packed anchors can do without.
        is_packed = not run.job.model and not run.options.group_by
        columns["row_key"] = keys.values if is_packed else keys.as_bytes()
        if (is_no_row := labeller.rows == NO_ROW).any():
            columns["row_key"] = np.ma.masked_array(keys.as_bytes(), is_no_row)
    return columns


def distributions(
    job: Job, features: list[Column], recipe: Recipe, distances: Floats, fitted: Rows
) -> Rows:
    """A scoring counts in the bins of its version, which has the `fitted` ones."""
    some = None
    if not job.model and len(distances) > _EXPLORATORY_ROWS:
        some = sample_rows(len(distances), _EXPLORATORY_ROWS, np.random.default_rng(0))
    fitted_edges = {row["feature"]: np.array(row["edges"]) for row in fitted}

    def of_numbers(name: str, values: Floats) -> dict[str, Any]:
        edges = fitted_edges[name] if fitted else decile_edges(values)
        return {"feature": name} | vars(measure_distribution(values, edges))

    def of_feature(pair: tuple[Column, Feature]) -> dict[str, Any]:
        column, feature = pair
        # forget() needs each category's exact count.
        is_exact = some is None or feature.kind == "category"
        values = column.values if is_exact else column.values[some]
        if feature.kind == "category":
            edges = category_edges(len(feature.categories))
            found = measure_distribution(values, edges, recoder(column, feature.categories))
        elif recipe.distance == "haversine" and column is features[1]:
            found = measure_longitudes(values, fitted_edges.get(column.name))
        else:
            return of_numbers(column.name, values)
        return {"feature": column.name} | vars(found)

    pairs = zip(features, recipe.features, strict=True)
    scalars = [(column, feature) for column, feature in pairs if feature.kind != "vector"]
    of_distances = of_numbers(_DISTANCE, distances if some is None else distances[some])
    return [of_distances, *map_columns(of_feature, scalars, len(distances))]
