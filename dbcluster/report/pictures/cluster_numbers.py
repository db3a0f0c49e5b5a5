"""Each cluster's number, set on a picture where it hides least."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from dbcluster.report.pictures.canvas import SOFT, settle
from dbcluster.report.roster import Cluster, ink_on

Points = NDArray[np.float64]

# A tag may step aside from its place by up to 48 points, in any of twelve directions.
_ANGLES = np.radians(np.arange(0, 360, 30))
_RING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_STEPS = np.vstack([[[0, 0]], *(radius * _RING for radius in (16, 24, 34, 48))])
_STEP_COST = 0.004  # a step of 25 points is as bad as hiding a tenth of a cluster


def central(points: Points) -> tuple[float, float]:
    """The point nearest the median, which lies on its cluster even if that is a ring."""
    gaps = np.abs(points - np.median(points, axis=0))
    x, y = points[np.hypot(*(gaps / np.where(gaps.any(axis=0), gaps.max(axis=0), 1)).T).argmin()]
    return x, y


def tag_clusters(
    axes: Axes,
    places: Iterable[tuple[Cluster, float, float]],
    dots: Points | None = None,
    weights: Points | None = None,
) -> None:
    """Number each cluster at its place, unless earlier tags are in the way. Call this last.

    Given `dots`, and the share of its cluster that each is, a tag steps aside from them.
    """
    settle(axes)
    places = list(places)
    size = 9 if len(places) <= 20 else 8
    low, high = axes.bbox.get_points()
    taken = np.empty((0, 3))  # across, up and half the width
    for cluster, x, y in places:
        reach = size * (0.55 + 0.33 * len(str(cluster.number)))
        steps = _STEPS[:1] if dots is None else _STEPS
        spots = axes.transData.transform((x, y)) + steps
        costs = _STEP_COST * np.hypot(*steps.T)
        if dots is not None and weights is not None:
            gaps = np.abs(spots[:, None] - axes.transData.transform(dots))
            costs += (gaps < (reach + 1, size + 1)).all(axis=2) @ weights
            costs[((spots < low + reach) | (spots > high - reach)).any(axis=1)] = np.inf
            if len(places) > 20:  # among so many, the dots matter more than a number
                costs[costs > 0.3] = np.inf
        gaps = np.abs(spots[:, None] - taken[:, :2])
        is_taken = (gaps[..., 0] < reach + taken[:, 2]) & (gaps[..., 1] < 1.9 * size)
        costs[is_taken.any(axis=1)] = np.inf
        if np.isfinite(costs[best := costs.argmin()]):
            taken = np.vstack([taken, [*spots[best], reach]])
            _draw_tag(axes, cluster, (x, y), steps[best], size)


def _draw_tag(
    axes: Axes, cluster: Cluster, place: tuple[float, float], step: Points, size: int
) -> None:
    shape = "circle,pad=0.25" if cluster.number < 10 else "round,pad=0.2,rounding_size=0.6"
    leader = {"arrowstyle": "-", "color": SOFT, "lw": 0.7, "shrinkA": 0, "shrinkB": 1}
    axes.annotate(
        str(cluster.number), place, (step[0], step[1]), textcoords="offset points",
        size=size, weight="bold", color=ink_on(cluster.colour), ha="center", va="center_baseline",
        bbox={"boxstyle": shape, "facecolor": cluster.colour, "edgecolor": "white"},
        arrowprops=leader if step.any() else None, annotation_clip=False, zorder=5,
    )  # fmt: skip
