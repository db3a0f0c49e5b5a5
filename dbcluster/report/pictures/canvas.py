"""What the pictures share: their look, their two layouts, and the way into the page."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dbcluster.report.roster import Cluster

WIDE, NARROW = 11.6, 4.5  # inches, for a desktop or paper and for a phone
INK, SOFT, FAINT = "#1c232e", "#5b6675", "#e9ecf0"

_STYLE = {
    # The browser sets the text, so any script that it has a font for shows.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": SOFT,
    "axes.edgecolor": "#c5cbd3",
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 8),
    "grid.color": FAINT,
    "xtick.color": "#c5cbd3",
    "ytick.color": "#c5cbd3",
    "xtick.labelcolor": SOFT,
    "ytick.labelcolor": SOFT,
    "legend.frameon": False,
    "figure.constrained_layout.w_pad": 0.08,  # the browser's font may be taller than matplotlib's
}


class Drawing(NamedTuple):
    inside: Markup  # of an <svg> element
    width: float  # in points
    height: float


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    wide: Drawing
    narrow: Drawing
    legend: Sequence[Cluster]


@contextmanager
def house_style() -> Iterator[None]:
    """Sets aside the user's matplotlibrc, and puts it back."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # matplotlib's own font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=72, layout="constrained")


def picture(
    draw: Callable[[float], Figure],
    name: str,
    title: str,
    caption: str,
    legend: Sequence[Cluster] = (),
) -> Picture:
    """`draw` is called for each width, since a wide picture shrunk to a phone can't be read."""
    wide, narrow = (_as_svg(draw(width), f"{name} {width}") for width in (WIDE, NARROW))
    return Picture(name, title, caption, wide, narrow, legend)


def _as_svg(figure: Figure, salt: str) -> Drawing:
    file = io.StringIO()
    # A page's ids must be unique: the salt sets the used ones apart, and the groups' are dropped.
    with matplotlib.rc_context({"svg.hashsalt": salt}):
        figure.savefig(file, format="svg", dpi=150)
    inside = file.getvalue().partition("</metadata>")[2].rpartition("</svg>")[0]
    inside = re.sub(r'<g id="[^"]*"', "<g", inside)
    width, height = figure.get_size_inches() * 72
    return Drawing(Markup(inside), round(width, 1), round(height, 1))


def settle(axes: Axes) -> None:
    """Fix the layout, so that what comes next can be placed in points."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")


def number_ticks(axes: Axes, places: Sequence[float], clusters: Sequence[Cluster]) -> None:
    """The clusters' numbers along the x axis, upright when there are many, and as many as fit."""
    is_upright = len(clusters) > 30
    size = 8 if is_upright else 9
    figure = axes.figure
    assert isinstance(figure, Figure)
    left, right = axes.get_xlim()
    points_per_unit = (72 * figure.get_figwidth() - 70) / (right - left)
    ticks: dict[float, str] = {}
    free_from = -float("inf")
    for place, cluster in sorted(zip(places, clusters, strict=True), key=lambda tick: tick[0]):
        label = str(cluster.number)
        reach = size * (0.6 if is_upright else 0.15 + 0.33 * len(label)) / points_per_unit
        if place - reach >= free_from:
            ticks[place], free_from = label, place + reach
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.tick_params("x", length=0, labelcolor=INK, labelsize=size, rotation=90 * is_upright)
