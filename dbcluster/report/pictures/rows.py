"""Where the sampled rows lie, how well they sit in their clusters, and how many each has."""

import math

import numpy as np
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from numpy.typing import NDArray

from dbcluster.report.pictures.canvas import (
    HALF,
    INK,
    SOFT,
    WIDE,
    Picture,
    finish,
    new_figure,
    number_ticks,
    tag_clusters,
)
from dbcluster.report.queries import Results
from dbcluster.report.roster import GREY, NOISE, PALETTE, Roster, colour_of
from dbcluster.report.wording import counted, shortened

_MANY = 16


def projection(results: Results, roster: Roster) -> Picture | None:
    if not (sample := results.projections):
        return None
    clusters = np.array([each.cluster for each in sample])
    colours = np.array([colour_of(each.cluster) for each in sample])
    x, x_name = _axis([each.x for each in sample], sample[0].x_name)
    y, y_name = _axis([each.y for each in sample], sample[0].y_name)
    points = np.column_stack([x, y])

    figure = new_figure(*((WIDE, 6) if roster.count > _MANY else (HALF, 3.5)))
    axes = figure.subplots()
    size = float(np.clip(110 / math.sqrt(len(points)), 3 if roster.count <= _MANY else 4, 8))
    for colour in (GREY, *PALETTE):
        axes.plot(*points[colours == colour].T, "o", color=colour, ms=size, mew=0, alpha=0.65)
    axes.set(xlabel=x_name, ylabel=y_name)
    axes.locator_params(nbins=6)
    if are_components := sample[0].x_name == "component 1":
        # Their units mean nothing, and stretching the second could blow up mere rounding.
        axes.set(xticks=[], yticks=[])
        axes.set_aspect("equal", adjustable="datalim")
    tagged = [each for each in roster.drawn if each.cluster in clusters]
    tag_clusters(axes, ((each, *central(points[clusters == each.cluster])) for each in tagged))

    caption = f"Each dot is {_sample_words(len(sample), results.run.n_rows)}."
    if are_components:
        caption += (
            f" The axes are the two directions of most spread, so {roster.noun}s that overlap"
            " here may be apart in others."
        )
    if NOISE in clusters:
        caption += " Grey is noise."
    return finish(figure, "projection", "Map of the rows", caption + roster.note_on_colours())


def central(points: NDArray[np.float64]) -> tuple[float, float]:
    """The point nearest the median, which lies on its cluster even if that is a ring."""
    gaps = np.abs(points - np.median(points, axis=0))
    x, y = points[np.hypot(*(gaps / np.where(gaps.any(axis=0), gaps.max(axis=0), 1)).T).argmin()]
    return x, y


def silhouettes(results: Results, roster: Roster) -> Picture | None:
    values: dict[int, list[float]] = {}
    for row in results.projections:
        if row.silhouette is not None:
            values.setdefault(row.cluster, []).append(row.silhouette)
    clusters = [each for each in roster.drawn if each.cluster in values]
    if not clusters:
        return None

    # Bands follow the clusters' sizes, with enough left for a small one to show and be numbered.
    shares = np.array([each.size for each in clusters]) / sum(each.size for each in clusters)
    least = min(0.04, 0.9 / len(clusters))
    widths = least + shares * (1 - least * len(clusters))
    starts, gap = np.cumsum(widths) - widths, least / 6
    figure = new_figure(WIDE, 2.6)
    axes = figure.subplots()
    for cluster, start, width in zip(clusters, starts, widths, strict=True):
        heights = sorted(values[cluster.cluster], reverse=True)
        edges = np.linspace(start + gap / 2, start + width - gap / 2, len(heights) + 1)
        axes.fill_between(edges, [*heights, heights[-1]], step="post", fc=cluster.colour, lw=0)
    if (mean := results.metric("silhouette")) is not None:
        axes.axhline(mean, color=INK, lw=1, ls="--", label=f"mean {mean:.2f}")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), borderpad=0)
    axes.axhline(0, color=SOFT, lw=0.6)
    lowest = min(min(values[each.cluster]) for each in clusters)
    axes.set(xlim=(0, 1), ylim=(min(0, lowest) - 0.04, 1), xlabel=roster.noun, ylabel="silhouette")
    axes.grid(axis="y")
    number_ticks(axes, list(starts + widths / 2), clusters)

    n_drawn = sum(len(values[each.cluster]) for each in clusters)
    caption = (
        f"Each sliver is {_sample_words(n_drawn, sum(each.size for each in clusters))}. Near 1 it "
        f"sits firmly in its {roster.noun}, near 0 on a border, and below 0 it is nearer another."
    )
    caption += roster.note_on_drawn()
    if len(clusters) < len(roster.drawn):
        caption += f" A {roster.noun} with no sampled row is left out."
    return finish(figure, "silhouette", "Silhouettes", caption)


def sizes(results: Results, roster: Roster) -> Picture | None:
    """For more clusters than the table shows at a glance."""
    if roster.count <= _MANY:
        return None
    figure = new_figure(WIDE, 2.2)
    axes = figure.subplots()
    if roster.count == len(roster.drawn):
        axes.bar(range(roster.count), results.sizes, color=[each.colour for each in roster.drawn])
        number_ticks(axes, list(range(roster.count)), roster.drawn)
        axes.set(xlim=(-0.6, roster.count - 0.4), xlabel=roster.noun)
    else:
        heights, counts = np.unique(results.sizes, return_counts=True)
        axes.stairs(heights[::-1], np.cumsum([0, *counts[::-1]]), fill=True, color=SOFT)
        axes.set(xlim=(0, roster.count), xlabel=f"{roster.noun}s, largest first")
    middle = results.sizes[roster.count // 2]
    if results.sizes[0] > 100 * max(middle, 1):
        axes.set(yscale="log", ylabel="rows (log scale)", ylim=(0.5, None))
    else:
        axes.set_ylabel("rows")
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(axis="y")
    caption = (
        f"The largest has {counted(results.sizes[0], 'row')}, the middle one {middle:,} and the "
        f"smallest {results.sizes[-1]:,}."
    )
    return finish(figure, "sizes", "Sizes", caption)


def _axis(values: list[float], name: str) -> tuple[NDArray[np.float64], str]:
    """Values near the ends of the float range would overflow or collapse matplotlib's scales."""
    largest = max(map(abs, values))
    if largest == 0 or 1e-100 < largest < 1e100:
        return np.array(values), shortened(name, 36)
    unit = 10.0 ** max(math.floor(math.log10(largest)), -307)
    return np.array(values) / unit, f"{shortened(name, 28)} / {unit:.0e}"


def _sample_words(n_drawn: int, n_rows: int) -> str:
    return "a row" if n_drawn == n_rows else f"one of {n_drawn:,} sampled rows"
