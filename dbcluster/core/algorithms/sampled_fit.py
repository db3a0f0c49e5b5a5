"""Fits on a sample, and labels the other rows as scoring would."""

from dataclasses import replace

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering
from dbcluster.core.algorithms.labellers import NO_ROW
from dbcluster.core.data.arrays import Ints
from dbcluster.core.data.findings import Caution
from dbcluster.core.data.weights import sample_copies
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


def sample_to_fit(space: Space, size: int | None, seed: int) -> tuple[Ints | None, Space]:
    """The rows of a sample, or None for all, and their space.

    Weighted rows are drawn by weight, so each then counts only as often as it was drawn. Rows of
    no weight are always left out.
    """
    rows = rows_to_fit(space.n_rows, size, seed)
    if rows is None and space.weights.all():
        return None, space
    if rows is None:
        return np.flatnonzero(space.weights), space.keep(space.weights > 0)
    if not space.is_weighted:
        return rows, space.take(rows)
    drawn = sample_copies(space.n_rows, space.weights, len(rows), np.random.default_rng(seed))
    rows, copies = np.unique(drawn, return_counts=True)
    weights = copies.astype(np.float64) * (space.total_weight / space.n_rows)
    return rows, space.take(rows)._replace(weights=weights)


def extend(fitted: Clustering, rows: Ints, space: Space) -> Clustering:
    """From the clustering of `rows`, one of the whole space."""
    labeller = fitted.labeller
    assert labeller
    labels, probabilities = labeller.label_with_probabilities(space)
    labels[rows] = fitted.labels
    if probabilities is not None:
        probabilities[rows] = fitted.probabilities
    if labeller.rows is not None:
        labeller = replace(
            labeller, rows=np.where(labeller.rows == NO_ROW, NO_ROW, rows[labeller.rows])
        )
    message = (
        f"The clusters were fitted on a sample of {len(rows):,} of the {space.n_rows:,} rows, and "
        'the others were labelled by nearness. Raise the option "sample" to find smaller clusters.'
    )
    whole = replace(
        fitted,
        labels=labels,
        probabilities=probabilities,
        fitted_rows=rows,
        medoids=None if fitted.medoids is None else rows[fitted.medoids],
        labeller=labeller,
    )
    if len(rows) == np.count_nonzero(space.weights):  # no sample, as the others count for nothing
        return whole
    return replace(
        whole,
        measures=tuple(
            replace(each, sample_size=each.sample_size or len(rows)) for each in fitted.measures
        ),
        cautions=(*fitted.cautions, Caution("sampled_fit", message)),
    )
