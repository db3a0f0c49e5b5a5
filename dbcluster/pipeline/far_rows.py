"""Keeps a few far rows out of a fit and its measures, and then gives each its nearest cluster.

Which rows are far is for the recipe to say. A scoring needs none of this: its centres are fixed,
and a far row lies beyond their reach.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dbcluster.core.algorithms.clustering import Clustering, Map
from dbcluster.core.algorithms.labellers import NearestRow
from dbcluster.core.data.arrays import Floats, Ints
from dbcluster.core.data.findings import Caution
from dbcluster.core.evaluation.internal_measures import Internal
from dbcluster.core.geometry.centres import distances_to_centres
from dbcluster.core.geometry.space import Space
from dbcluster.core.prepare import Prepared
from dbcluster.core.prepare.cautions import listed
from dbcluster.core.prepare.recipe import NO_BOUNDS
from dbcluster.db.input.keys import Keys
from dbcluster.errors import UnreachableKError
from dbcluster.pipeline.fit import Labelling, largest_first
from dbcluster.runtime.rowwise import Array, keep_rows
from dbcluster.runtime.spill import allocate


class _Split:
    """Moves between the rows of the fit and all rows."""

    def __init__(self, prepared: Prepared) -> None:
        self.far = prepared.far_rows
        self.far_space = prepared.space.take(self.far)
        self.is_fitted = allocate(prepared.space.n_rows, np.bool_)
        self.is_fitted[:] = True
        self.is_fitted[self.far] = False

    def merged(self, of_fitted: Array, of_far: Array | float) -> Array:
        values = allocate(len(self.is_fitted), of_fitted.dtype)
        values[self.is_fitted], values[self.far] = of_fitted, of_far
        return values

    def renumbered(self, rows: Ints) -> Ints:
        """Each row moves on by the number of far rows before it."""
        return rows + np.searchsorted(self.far - np.arange(len(self.far)), rows, side="right")


def label_around_far_rows(
    prepared: Prepared,
    keys: Keys,
    label: Callable[[Space, Keys, Space | None], Labelling],
    by_size: bool,
) -> Labelling:
    """`label` is the fit or the cut, which is told of the far rows too.

    Its clusters are numbered `by_size`, or else as they are.
    """
    if not len(prepared.far_rows):
        return label(prepared.space, keys, None)
    split = _Split(prepared)
    space = prepared.space.keep(split.is_fitted)
    caution = _caution(prepared)
    try:
        fitted = label(
            space, Keys(keys.kind, keep_rows(keys.values, split.is_fitted)), split.far_space
        )
    except UnreachableKError as error:
        raise UnreachableKError(f"{error} {caution.message}") from None
    clustering = _with_far_labels(fitted.clustering, split)
    clustering = replace(clustering, cautions=(*clustering.cautions, caution))
    return replace(
        fitted,
        clustering=clustering,
        numbers=largest_first(clustering, prepared.space.weights) if by_size else fitted.numbers,
        without_far=(space, fitted.clustering),
    )


def _with_far_labels(fitted: Clustering, split: _Split) -> Clustering:
    labeller, own_rows = fitted.labeller, fitted.fitted_rows
    assert labeller
    labels, probabilities = labeller.label_with_probabilities(split.far_space)
    if fitted.held_out_labels is not None:
        labels = fitted.held_out_labels
    if probabilities is not None and fitted.probabilities is not None:
        fitted = replace(fitted, probabilities=split.merged(fitted.probabilities, probabilities))
    if labeller.rows is not None:
        labeller = replace(labeller, rows=split.renumbered(labeller.rows))
    return replace(
        fitted,
        labels=split.merged(fitted.labels, labels),
        labeller=labeller,
        fitted_rows=np.flatnonzero(split.is_fitted)
        if own_rows is None
        else split.renumbered(own_rows),
        medoids=None if fitted.medoids is None else split.renumbered(fitted.medoids),
        som=fitted.som and _with_far_units(fitted.som, split),
    )


def _with_far_units(som: Map, split: _Split) -> Map:
    n_units = len(som.hits)
    units = NearestRow(som.weights, np.arange(n_units, dtype=np.int32)).label(split.far_space)
    hits = som.hits + np.bincount(units, minlength=n_units)
    return replace(som, hits=hits, row_units=split.merged(som.row_units, units))


def with_far_distances(
    internal: Internal, reaches: Floats, prepared: Prepared, clustering: Clustering
) -> tuple[Internal, Floats]:
    """From the measures and reaches of the fitted rows, those of all rows."""
    split = _Split(prepared)
    labels = clustering.labels[split.far]
    distances = distances_to_centres(split.far_space, labels, internal.centres)
    # Among many features, one far value may not carry its row out of reach. It is made to.
    reaches, is_member = reaches.copy(), labels >= 0
    np.minimum.at(reaches, labels[is_member], distances[is_member] * (1 - 1e-9))
    return replace(
        internal,
        distances=split.merged(internal.distances, distances),
        silhouettes=split.merged(internal.silhouettes, np.nan),
        medoids=split.renumbered(internal.medoids),
    ), reaches


def _caution(prepared: Prepared) -> Caution:
    far = prepared.far_rows
    names = [f'"{each.name}"' for each in prepared.recipe.features if each.bounds != NO_BOUNDS]
    rows = "1 row lies" if len(far) == 1 else f"{len(far):,} rows lie"
    return Caution(
        "far_rows",
        f"{rows} far from all others in {listed(names)}. So as not to take a cluster or set the "
        "scale, such rows took no part in the fit. They have their nearest cluster, and is_outlier "
        'in dbcluster.assignments. To fit them too, give the option "clean" without "far_rows".',
    )
