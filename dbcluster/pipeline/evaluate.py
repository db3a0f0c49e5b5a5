"""The evaluate phase: how good the clusters are, and what they mean."""

from dataclasses import dataclass, field, replace

import numpy as np

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.evaluation.exemplars import find_exemplars
from dbcluster.core.evaluation.external_measures import External, measure_external
from dbcluster.core.evaluation.internal_measures import Internal, measure_internal
from dbcluster.core.evaluation.projection import Projection, project
from dbcluster.core.evaluation.structure import Verdict, assess_structure
from dbcluster.core.explain import Explanation, explain
from dbcluster.core.geometry.centres import distances_to_centres
from dbcluster.core.models.outliers import find_outliers, reaches
from dbcluster.core.prepare import Prepared
from dbcluster.options import Options
from dbcluster.pipeline.far_rows import with_far_distances
from dbcluster.pipeline.fit import Labelling
from dbcluster.pipeline.frozen_model import FrozenModel
from dbcluster.pipeline.prepare import Dataset
from dbcluster.runtime.lockstep import Staged

_NO_ROWS = Caution("no_rows", "There was no row to score, so every row keeps its earlier label.")


@dataclass(frozen=True)
class Geometry:
    """What only a run with features has."""

    internal: Internal
    reaches: Floats  # by label; NaN where the noise is the outliers
    exemplars: dict[str, Ints]
    projection: Projection
    outliers: Bools  # by row


@dataclass
class Review:
    explanation: Explanation
    measures: list[Measure] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)
    geometry: Geometry | None = None
    external: External | None = None
    structure: Verdict | None = None  # a scoring has none of its own


def review(
    data: Dataset,
    labelling: Labelling,
    options: Options,
    model: FrozenModel | None,
    progress: Progress,
) -> Staged[Review]:
    """`model` is the version that scored the rows, if one did."""
    clustering, prepared = labelling.clustering, data.prepared
    if not len(clustering.labels):
        return Review(Explanation(), cautions=[*data.cautions, _NO_ROWS])
    features = prepared.features if prepared else []
    on_globe = prepared is not None and prepared.recipe.distance == "haversine"
    explanation = yield from explain(
        features, data.described, clustering.labels, options.seed, data.whole, on_globe
    )
    found = Review(explanation)
    found.cautions += data.cautions + clustering.cautions
    found.measures += clustering.measures

    if prepared:
        yield
        found.geometry = _geometry(prepared, labelling, options, model, part(progress, 0.1, 0.9))
        found.measures += prepared.measures + found.geometry.internal.measures
        if model is None:
            yield
            space, fitted = labelling.without_far or (prepared.space, clustering)
            structure = assess_structure(space, fitted, options, labelling.algorithm)
            found.structure = structure.verdict
            found.measures += structure.measures
            found.cautions += structure.cautions
        else:
            found.measures.append(Measure("outlier_share", float(found.geometry.outliers.mean())))
    if data.truth:
        found.external = measure_external(clustering.labels, data.truth.values, data.weights)
        found.measures += found.external.measures
    return found


def _geometry(
    prepared: Prepared,
    labelling: Labelling,
    options: Options,
    model: FrozenModel | None,
    progress: Progress,
) -> Geometry:
    space, clustering = prepared.space, labelling.clustering
    labels, k = clustering.labels, clustering.k
    fitted_space, fitted = labelling.without_far or (space, clustering)
    internal = measure_internal(fitted_space, fitted, options, progress)
    if model is not None:
        centres, limits = model.centres[labelling.numbers - 1], model.reaches[labelling.numbers - 1]
        if clustering.centres is None:  # else the rows were just measured against them
            distances = distances_to_centres(space, labels, centres)
            internal = replace(internal, centres=centres, distances=distances)
    elif labelling.has_noise:
        limits = np.full(k, np.nan)
    else:
        limits = reaches(fitted.labels, internal.distances, k, fitted_space.weights)
    if labelling.without_far:
        internal, limits = with_far_distances(internal, limits, prepared, clustering)
    with_silhouettes = np.flatnonzero(~np.isnan(internal.silhouettes))
    projection = project(space, prepared.features, labels, with_silhouettes, internal.medoids)
    exemplars = find_exemplars(labels, internal.distances, k)
    outliers = find_outliers(labels, internal.distances, limits)
    return Geometry(internal, limits, exemplars, projection, outliers)
