"""A sample of the rows in two dimensions, for scatter plots.

The axes are principal components, or those of pivot MDS (Brandes and Pich 2006) where the space has
no coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import Floats, Ints, Labels
from dbcluster.core.data.column_names import globe_axis
from dbcluster.core.data.columns import Column
from dbcluster.core.data.sampling import generator, sample_rows
from dbcluster.core.evaluation.flat_sample import leading_components
from dbcluster.core.geometry.axes import principal_axes
from dbcluster.core.geometry.globe import continuous
from dbcluster.core.geometry.space import HAVERSINE, Space, distances

_SAMPLE_ROWS = 3000
_LANDMARKS = 50
_SUBSPACE_SIZE = 10


@dataclass(frozen=True)
class Projection:
    rows: Ints
    x: Floats
    y: Floats
    axes: tuple[str, str]


def project(
    space: Space, features: Sequence[Column], labels: Labels, preferred: Ints, required: Ints
) -> Projection:
    """A place or two numeric features are shown as they are, all else by principal components.

    The sample is drawn from the `preferred` rows and the noise, and holds the `required` rows.
    """
    rows = _sample(labels, preferred, required)
    place = _place(space, features, rows)
    if place or (len(features) == 2 and all(each.kind in ("number", "money") for each in features)):
        x, y = place or features
        xs, ys = x.values[rows], y.values[rows]
        is_polar = False
        if place:
            xs = continuous(xs)
            # Around a pole, neighbours differ in longitude by any amount.
            is_polar = bool(np.ptp(xs) > 180 and (ys.min() > 50 or ys.max() < -50))
        if np.isfinite(xs).all() and np.isfinite(ys).all() and not is_polar:
            return Projection(rows, xs, ys, (x.name, y.name))
    sample = space.take(rows)
    points = sample.points if space.has_coordinates else _by_landmarks(sample)
    xs, ys = _principal_components(points - points.sum(axis=0) / len(points))
    return Projection(rows, xs, ys, ("component 1", "component 2"))


def _place(space: Space, features: Sequence[Column], rows: Ints) -> tuple[Column, Column] | None:
    """The longitude and the latitude, if the features have one of each."""
    if space.metric == HAVERSINE:
        return (features[1], features[0]) if len(features) == 2 else None
    latitudes, longitudes = (
        [
            each
            for each in features
            if each.kind == "number"
            and globe_axis(each.name) == axis
            and np.abs(each.values[rows]).max(initial=0) <= limit
        ]
        for axis, limit in ((1, 90), (2, 360))
    )
    return (longitudes[0], latitudes[0]) if len(latitudes) == len(longitudes) == 1 else None


def _sample(labels: Labels, preferred: Ints, required: Ints) -> Ints:
    if len(preferred) == len(labels) <= _SAMPLE_ROWS:
        return preferred
    rng = generator(0)
    rows = sample_rows(len(labels), _SAMPLE_ROWS, rng)
    if len(preferred):
        noise = rows[labels[rows] < 0]
        chosen = preferred[sample_rows(len(preferred), _SAMPLE_ROWS - len(noise), rng)]
        rows = np.concatenate([noise, chosen])
    return np.union1d(rows, required[:_SAMPLE_ROWS])


def _by_landmarks(space: Space) -> Floats:
    """Coordinates from the doubly centred squared distances to a few rows (pivot MDS)."""
    landmarks = sample_rows(space.n_rows, _LANDMARKS, generator(0))
    columns, lengths = space.points.T.copy(), np.empty((len(landmarks), space.n_rows))
    for landmark, out in zip(landmarks, lengths, strict=True):
        distances(space.metric, space.table, space.points[landmark], columns, 0, out)
    squares = lengths.T**2
    return squares - squares.mean(axis=1, keepdims=True)


def _principal_components(centred: Floats) -> tuple[Floats, Floats]:
    """The first two. A single column gets zeros for its second."""
    reduced = leading_components(centred, _SUBSPACE_SIZE, seed=0)
    components = principal_axes(reduced)[1][:, :2].T @ reduced.T
    # An axis has no direction of its own. Larger values go right and up, so plots don't mirror.
    components *= np.copysign(1, components @ centred.sum(axis=1))[:, None]
    return components[0], components[1] if len(components) > 1 else np.zeros(len(centred))
