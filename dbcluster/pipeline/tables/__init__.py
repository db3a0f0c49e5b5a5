"""Lays a run out as the rows of the result tables."""

from typing import Any

import numpy as np

from dbcluster.core.models.outliers import is_noise
from dbcluster.db.results.labels import RowLabels
from dbcluster.pipeline.computed_run import Run
from dbcluster.pipeline.stored_recipe import recipe_tables
from dbcluster.pipeline.tables import clusters, findings, rows, tree_and_map
from dbcluster.runtime.rowwise import gathered, per_row


def run_row(run: Run) -> dict[str, Any]:
    job, data, clustering = run.job, run.data, run.labelling.clustering
    # Starting keys stay with the job, which only its owner sees.
    options = run.options.model_dump(exclude={"init"}) | clustering.chosen
    geometry = run.review.geometry
    return {
        "task": job.task,
        "source": job.source,
        "key": job.key,
        "key_kind": data.keys.kind,
        "key_spelling": job.asked.get("key_spelling"),
        "algorithm": job.algorithm,
        "labels": job.labels,
        "base_run": job.base_run,
        "model": job.model,
        "k": len(run.scored_by.reaches) if run.scored_by else clustering.k,
        "n_rows": len(data.keys),
        "n_fitted": len(data.keys if clustering.fitted_rows is None else clustering.fitted_rows),
        "n_excluded": len(data.all_keys) - len(data.keys),
        "k_reason": run.labelling.k_reason,
        "structure": run.review.structure,
        "converged": bool(clustering.converged),
        "options": options,
        "settings": _settings(run) if job.task in ("fit", "cut") else None,
        "labeller": clustering.labeller.settings() if clustering.labeller else None,
        "axes": list(geometry.projection.axes) if geometry else None,
    }


def _settings(run: Run) -> dict[str, Any]:
    """What a refit inherits, besides the key, the algorithm and the options."""
    job, prepared = run.job, run.data.prepared
    assert prepared
    follows_sizes = run.options.size and not run.labelling.k_scores
    return {
        # In the order that the distance took them, as a refit names that distance.
        "features": [column.name for column in prepared.features] or job.features,
        # A k that follows from the noise or from the bounds on sizes is found anew each time.
        "k": job.k if run.labelling.has_noise or follows_sizes else run.labelling.clustering.k,
        "asked": job.asked,
    }


def row_labels(run: Run) -> RowLabels:
    clustering, geometry = run.labelling.clustering, run.review.geometry
    labels, probabilities = clustering.labels, clustering.probabilities
    return RowLabels(
        per_row(run.labelling.numbered, labels, dtype=np.int32),
        geometry.outliers if geometry else per_row(is_noise, labels, dtype=np.bool_),
        gathered(geometry.internal.distances) if geometry else None,
        gathered(geometry.internal.silhouettes) if geometry else None,
        None if probabilities is None else gathered(probabilities),
        np.add(clustering.som.row_units, 1, dtype=np.int32) if clustering.som else None,
    )


def result_tables(run: Run) -> dict[str, Any]:
    """All but `runs` and the labels, by table name."""
    return {
        **(recipe_tables(run.data.prepared.recipe) if run.data.prepared else {}),
        "run_columns": run.data.column_rows,
        "clusters": clusters.clusters(run),
        "profiles": clusters.profiles(run),
        "rules": clusters.rules(run),
        "keywords": clusters.keywords(run),
        "metrics": findings.metrics(run),
        "warnings": findings.warnings(run),
        "k_scores": findings.k_scores(run),
        "candidates": findings.candidates(run),
        "iterations": findings.iterations(run),
        "contingency": findings.contingency(run),
        "excluded_rows": rows.excluded_rows(run),
        "exemplars": rows.exemplars(run),
        "projections": rows.projections(run),
        "nodes": tree_and_map.nodes(run),
        "som_units": tree_and_map.som_units(run),
    }
