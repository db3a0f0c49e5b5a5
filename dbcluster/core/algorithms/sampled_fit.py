"""Fits on a sample, and labels the other rows as scoring would."""

from dataclasses import replace

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.data.arrays import Ints
from dbcluster.core.data.findings import Caution
from dbcluster.core.geometry.space import Space


def rows_to_fit(n_rows: int, size: int | None, seed: int) -> Ints | None:
    """One random row from each of `size` runs of rows; None for all rows.

    A later cut must draw the same rows, and numpy promises that only of its raw bits.
    """
    if size is None or size >= n_rows:
        return None
    edges = np.arange(size + 1) * n_rows // size
    draws = np.random.PCG64(seed).random_raw(size) >> np.uint64(1)
    return edges[:-1] + draws.astype(np.int64) % np.diff(edges)


def extend(fitted: Clustering, rows: Ints, space: Space) -> Clustering:
    """From the clustering of `rows`, one of the whole space."""
    labeller = fitted.labeller
    assert labeller
    labels, probabilities = labeller.label_with_probabilities(space)
    labels[rows] = fitted.labels
    if probabilities is not None:
        probabilities[rows] = fitted.probabilities
    message = (
        f"The clusters were fitted on a sample of {len(rows):,} of the {space.n_rows:,} rows, and "
        'the others were labelled by nearness. Raise the option "sample" to find smaller clusters.'
    )
    return replace(
        fitted,
        labels=labels,
        probabilities=probabilities,
        fitted_rows=rows,
        medoids=None if fitted.medoids is None else rows[fitted.medoids],
        labeller=labeller if labeller.rows is None else replace(labeller, rows=rows[labeller.rows]),
        measures=tuple(
            replace(each, sample_size=each.sample_size or len(rows)) for each in fitted.measures
        ),
        cautions=(*fitted.cautions, Caution("sampled_fit", message)),
    )
