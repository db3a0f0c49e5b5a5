"""The tables that describe each cluster."""

from collections import Counter
from typing import Any

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.data.counting import category_counts, cluster_weights
from dbcluster.core.prepare import Prepared
from dbcluster.db.results.copy import Columns, Rows, text_column
from dbcluster.pipeline.computed_run import Run


def clusters(run: Run) -> Columns:
    labelling, geometry, prepared = run.labelling, run.review.geometry, run.data.prepared
    labels = labelling.clustering.labels
    sizes = labelling.clustering.sizes
    columns: dict[str, Any] = {
        "cluster": labelling.numbers,
        "size": sizes,
        "share": sizes / len(labels),
        "description": text_column(run.review.explanation.descriptions),
    }
    if len(run.data.weights):
        columns["weight"] = cluster_weights(labels, run.data.weights, len(sizes))
    if labelling.given_names:
        columns["label"] = text_column(labelling.given_names)
    if geometry and prepared:
        columns["medoid_key"] = run.data.keys.take(geometry.internal.medoids).as_bytes()
        columns["reach"] = geometry.reaches
        if prepared.features and len(sizes):
            columns["centre"] = _centres_in_original_units(run, prepared, geometry.internal.centres)
            columns["scaled_centre"] = geometry.internal.centres
    return columns


def _centres_in_original_units(run: Run, prepared: Prepared, centres: Floats) -> Floats:
    """A medoid gives its own values, free of rounding. A feature of no weight gives its mean."""
    recipe, medoids = prepared.recipe, run.labelling.clustering.medoids
    values = prepared.centres_in_table_units(centres, run.labelling.clustering.labels)
    starts = np.cumsum([0, *recipe.widths()])
    weightless: dict[tuple[str, str | None], int] = {}
    for column, feature, start in zip(prepared.features, recipe.features, starts, strict=False):
        if feature.is_one_hot:
            if feature.weight == 0:
                places = enumerate(feature.categories, start)
                weightless |= {(column.name, category): place for place, category in places}
        elif medoids is not None and column.kind not in ("category", "vector"):
            own = column.values[medoids]
            values[:, start] = np.where(np.isfinite(own), own, values[:, start])
        elif feature.weight == 0:
            weightless[column.name, None] = start
    for profile in run.review.explanation.profiles:
        if (place := weightless.get((profile.feature, profile.category))) is not None:
            values[profile.label, place] = np.nan if profile.mean is None else profile.mean
    values[np.isinf(values)] = np.nan
    return values


def profiles(run: Run) -> Columns:
    if not (found := run.review.explanation.profiles):
        return {}
    fields = dict(zip(found[0]._fields, zip(*found, strict=True), strict=True))
    described = {column.name for column in run.data.described}
    figures = "mean", "median", "overall_mean", "effect", "share_of_total"
    columns: dict[str, Any] = {
        "cluster": run.labelling.numbered(np.array(fields["label"])),
        "described": np.array([name in described for name in fields["feature"]]),
        "rank": np.array(fields["rank"], np.int32),
        "n_values": np.array(fields["n_values"], np.int64),
        **{name: text_column(fields[name]) for name in ("feature", "typical")},
        **{name: np.array(fields[name], np.float64) for name in figures},
    }
    if any(name is not None for name in fields["category"]):
        columns["category"] = text_column(fields["category"])
    if np.count_nonzero(run.data.weights):
        # Weighted by itself, the weights' own column would give shares of its squares.
        clustering, is_own = (
            run.labelling.clustering,
            np.array(fields["feature"]) == run.options.row_weight,
        )
        totals = cluster_weights(clustering.labels, run.data.weights, clustering.k)
        shares = totals[np.array(fields["label"])] / run.data.weights.sum()
        columns["share_of_total"][is_own] = shares[is_own]
        counts = _category_counts(run)
        columns["n_overall"] = np.array([counts[each.feature, each.category] for each in found])
    return columns


def _category_counts(run: Run) -> Counter[tuple[str, str | None]]:
    """In rows, whatever their weight."""
    counts: Counter[tuple[str, str | None]] = Counter()
    for column in (run.data.prepared.features if run.data.prepared else []) + run.data.described:
        if column.kind == "category":
            found = category_counts(column)
            for name, count in zip(column.categories, found.tolist(), strict=True):
                counts[column.name, name] = count
    return counts


def keywords(run: Run) -> Rows:
    return [
        {"cluster": int(run.labelling.numbers[keyword.label])}
        | {name: value for name, value in keyword._asdict().items() if name != "label"}
        for keyword in run.review.explanation.keywords
    ]


def rules(run: Run) -> Rows:
    return [
        {
            "cluster": int(run.labelling.numbers[rule.label]),
            "condition": rule.condition,
            "precision": rule.precision,
            "coverage": rule.coverage,
        }
        for rule in run.review.explanation.rules
    ]
