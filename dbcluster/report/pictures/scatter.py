"""Where the sampled rows lie: on the globe, by two features, or by principal components."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from dbcluster.core.data.arrays import NOISE
from dbcluster.core.data.column_names import globe_axis
from dbcluster.report.pictures.canvas import INK, WIDE, Picture, new_figure, picture, settle
from dbcluster.report.pictures.cluster_numbers import Points, central, tag_clusters
from dbcluster.report.queries import Results
from dbcluster.report.roster import GREY, Roster
from dbcluster.report.wording import quantity, sampled_rows, shortened

_BESIDE_LEGEND = (8.4, 5.2)  # inches
_MOST_IN_LEGEND = 24
_METRES_PER_DEGREE = 111_195


def projection(results: Results, roster: Roster) -> Picture | None:
    if not (sample := results.projections):
        return None
    names = sample[0].x_name, sample[0].y_name
    clusters = np.array([each.cluster for each in sample])
    colours = np.array([roster.colour_of(each.cluster) for each in sample])
    x, x_name = _axis([each.x for each in sample], names[0])
    y, y_name = _axis([each.y for each in sample], names[1])
    points = np.column_stack([x, y])
    _, members, counts = np.unique(clusters, return_inverse=True, return_counts=True)
    tagged = [each for each in roster.drawn if each.cluster in clusters]
    are_components = names[0] == "component 1"
    are_degrees = [globe_axis(name) for name in names] == [2, 1] and (
        abs(points) <= (540, 90)
    ).all()
    are_places = not are_components and (results.run.distance_name == "haversine" or are_degrees)
    logged = {each.feature for each in results.features if each.log}

    def draw(width: float) -> Figure:
        figure = new_figure(*(_BESIDE_LEGEND if width == WIDE else (width, 0.9 * width)))
        axes = figure.subplots()
        size = float(np.clip(110 / math.sqrt(len(points)), 3.4, 8)) * (1 if width == WIDE else 0.8)
        for colour in sorted(dict.fromkeys(colours), key=lambda colour: colour != GREY):
            axes.plot(*points[colours == colour].T, "o", color=colour, ms=size, mew=0, alpha=0.7)
        axes.margins(0.07)
        if are_places:
            _as_map(axes, points)
        elif are_components:
            # Their units mean nothing, and stretching the second could blow up mere rounding.
            axes.set(xlabel=x_name, ylabel=y_name, xticks=[], yticks=[])
            axes.set_aspect("equal", adjustable="datalim")
        else:
            _as_chart(axes, points, (x_name, y_name), [name in logged for name in names])
        places = ((each, *central(points[clusters == each.cluster])) for each in tagged)
        tag_clusters(axes, places, points, np.where(clusters == NOISE, 0, 1 / counts[members]))
        return figure

    n_rows = results.groups[0].n_rows if results.groups else results.run.n_rows
    caption = f"Each dot is {sampled_rows(len(sample), n_rows)}."
    if results.groups:
        largest = shortened(results.groups[0].group_value, 60)
        caption += f" Only the largest {results.run.group_by} is drawn, which is {largest}."
    if are_components:
        caption += (
            f" The axes are the two directions of most spread, so {roster.noun}s that overlap"
            " here may be apart in others."
        )
    if are_places:
        caption += " North is up."
        if np.ptp(y) > 15:
            caption += " The scale is true halfway up, and less so towards the top and bottom."
        if len(results.features) > 2:
            caption += f" Other columns count too, so {roster.noun}s may overlap."
    caption += roster.note_on_colours()
    if len(tagged) > _MOST_IN_LEGEND:
        caption += f" The legend has the {_MOST_IN_LEGEND} largest."
    legend = [*tagged[:_MOST_IN_LEGEND], *[roster.noise] * (NOISE in clusters)]
    if are_places:
        return picture(draw, "places", "Where they are", caption, legend)
    return picture(draw, "projection", "Map of the rows", caption, legend)


def _as_chart(axes: Axes, points: Points, names: tuple[str, str], logs: list[bool]) -> None:
    """A feature that was clustered by its log is drawn so, or its long tail would fill the axis."""
    setters = axes.set_xscale, axes.set_yscale
    for axis, set_scale, values, name, is_log in zip(
        (axes.xaxis, axes.yaxis), setters, points.T, names, logs, strict=True
    ):
        positive = values[values > 0]
        if is_log and values.min() >= 0 and len(positive) and positive.max() > 100 * positive.min():
            least = 10.0 ** math.floor(math.log10(positive.min()))
            set_scale("symlog", linthresh=least, linscale=0.5)
            powers = np.arange(math.log10(least), math.log10(positive.max()) + 0.01)
            axis.set_ticks(
                [0] * int(0 in values) + list(10 ** powers[::-1][:: len(powers) // 5 + 1])
            )
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(lambda value, _: quantity(value))
            name += " (log scale)"
        else:
            axis.set_major_locator(MaxNLocator(5 if abs(values).max() < 1e5 else 3))
        axis.set_label_text(name)
    axes.autoscale_view()


def _as_map(axes: Axes, points: Points) -> None:
    """An equirectangular map, true to scale at its middle latitude."""
    middle = (points[:, 1].min() + points[:, 1].max()) / 2
    shrinkage = max(math.cos(math.radians(middle)), 0.02)  # of a degree of longitude
    axes.margins(y=0.12)  # room for the scale
    axes.set_aspect(1 / shrinkage, adjustable="datalim")
    axes.locator_params(nbins=4)
    axes.xaxis.set_major_formatter(lambda east, _: _degrees((east + 180) % 360 - 180, "EW"))
    axes.yaxis.set_major_formatter(lambda north, _: _degrees(north, "NS") * bool(abs(north) <= 90))
    axes.grid()
    settle(axes)

    west, east = axes.get_xlim()
    axes.set(xlim=(west, east), ylim=axes.get_ylim(), aspect="auto")  # or the scale would shift
    margin = 0.05 * (east - west)  # a label nearer the edge would stick out
    axes.set_xticks([each for each in axes.get_xticks() if west < each < east - margin])
    across = (east - west) * shrinkage * _METRES_PER_DEGREE
    power = 10.0 ** math.floor(math.log10(across / 4))
    metres = max(lead * power for lead in (1, 2, 5) if lead * power <= across / 4 or lead == 1)
    ends = [0.03, 0.03 + metres / across]
    axes.plot(ends, [0.025] * 2, "-|", color=INK, lw=1.5, ms=6, transform=axes.transAxes)
    length = f"{metres / 1000:,.0f} km" if metres >= 1000 else f"{metres:g} m"
    axes.text(ends[1] + 0.015, 0.025, length, va="center", transform=axes.transAxes)


def _degrees(value: float, sides: str) -> str:
    size = round(abs(value), 6)
    return f"{size:.9g}°{'' if size in (0, 180) else sides[int(value < 0)]}"


def _axis(values: list[float], name: str) -> tuple[Points, str]:
    """Values near the ends of the float range would overflow or collapse matplotlib's scales."""
    largest = max(map(abs, values))
    if largest == 0 or 1e-100 < largest < 1e100:
        return np.array(values), shortened(name, 30)
    unit = 10.0 ** max(math.floor(math.log10(largest)), -307)
    return np.array(values) / unit, f"{shortened(name, 22)} / {unit:.0e}"
