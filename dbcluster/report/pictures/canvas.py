"""What the pictures share: their look, numbered tags, and the way into the page."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dbcluster.report.roster import Cluster, ink_on

HALF, WIDE = 5.6, 11.6  # inches
INK, SOFT, FAINT = "#1c232e", "#5b6675", "#e9ecf0"

_STYLE = {
    # The browser sets the text, so any script that it has a font for shows.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": SOFT,
    "axes.edgecolor": "#c5cbd3",
    "axes.titlesize": 9.5,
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
}


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    drawing: Markup  # what goes inside an <svg> element
    width: float  # in points
    height: float

    @property
    def is_wide(self) -> bool:
        return self.width > 72 * (HALF + 1)


@contextmanager
def house_style() -> Iterator[None]:
    """Sets aside the user's matplotlibrc, and puts it back."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # matplotlib's own font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=72, layout="constrained")


def finish(figure: Figure, name: str, title: str, caption: str) -> Picture:
    file = io.StringIO()
    # A page's ids must be unique: the salt sets the used ones apart, and the groups' are dropped.
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(file, format="svg", dpi=150)
    inside = file.getvalue().partition("</metadata>")[2].rpartition("</svg>")[0]
    inside = re.sub(r'<g id="[^"]*"', "<g", inside)
    width, height = figure.get_size_inches() * 72
    return Picture(name, title, caption, Markup(inside), round(width, 1), round(height, 1))


def tag_clusters(axes: Axes, places: Iterable[tuple[Cluster, float, float]]) -> None:
    """Number each cluster at its place, unless an earlier tag is in the way. Call this last."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    places = list(places)
    size = 9 if len(places) <= 20 else 7
    taken: list[tuple[float, float, float]] = []
    for cluster, x, y in places:
        across, up = axes.transData.transform((x, y))
        reach = size * (0.5 + 0.3 * len(str(cluster.number)))
        if any(abs(across - a) < reach + r and abs(up - u) < 1.7 * size for a, u, r in taken):
            continue
        taken.append((across, up, reach))
        shape = "circle,pad=0.3" if cluster.number < 10 else "round,pad=0.25,rounding_size=0.6"
        axes.text(
            x, y, str(cluster.number), size=size, weight="bold", color=ink_on(cluster.colour),
            ha="center", va="center_baseline", zorder=5,
            bbox={"boxstyle": shape, "facecolor": cluster.colour, "edgecolor": "white"},
        )  # fmt: skip


def number_ticks(axes: Axes, places: list[float], clusters: list[Cluster]) -> None:
    """The clusters' numbers along the x axis, upright when there are many."""
    axes.set_xticks(places, [str(each.number) for each in clusters])
    axes.tick_params("x", length=0, labelcolor=INK)
    if len(clusters) > 30:
        axes.tick_params("x", rotation=90, labelsize=6.5)
