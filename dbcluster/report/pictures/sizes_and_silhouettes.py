"""How well the sampled rows sit in their clusters, and how many rows each cluster has."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from dbcluster.report.pictures.canvas import INK, SOFT, Picture, new_figure, number_ticks, picture
from dbcluster.report.queries import Results
from dbcluster.report.roster import Roster
from dbcluster.report.wording import counted, sampled_rows

_MANY = 16


def silhouettes(results: Results, roster: Roster) -> Picture | None:
    values: dict[int, list[float]] = {}
    for row in results.projections:
        if row.silhouette is not None:
            values.setdefault(row.cluster, []).append(row.silhouette)
    clusters = [each for each in roster.drawn if each.cluster in values]
    if not clusters or results.run.group_by:
        return None

    # Bands follow the clusters' sizes, with enough left for a small one to show and be numbered.
    shares = np.array([each.size for each in clusters]) / sum(each.size for each in clusters)
    least = min(0.04, 0.9 / len(clusters))
    widths = least + shares * (1 - least * len(clusters))
    starts, gap = np.cumsum(widths) - widths, least / 6

    def draw(width: float) -> Figure:
        figure = new_figure(width, 2.6)
        axes = figure.subplots()
        for cluster, start, band in zip(clusters, starts, widths, strict=True):
            heights = sorted(values[cluster.cluster], reverse=True)
            edges = np.linspace(start + gap / 2, start + band - gap / 2, len(heights) + 1)
            axes.fill_between(edges, [*heights, heights[-1]], step="post", fc=cluster.colour, lw=0)
        if (mean := results.metric("silhouette")) is not None:
            axes.axhline(mean, color=INK, lw=1, ls="--", label=f"mean {mean:.2f}")
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), borderpad=0)
        axes.axhline(0, color=SOFT, lw=0.6)
        lowest = min(min(values[each.cluster]) for each in clusters)
        axes.set(
            xlim=(0, 1), ylim=(min(0, lowest) - 0.04, 1), xlabel=roster.noun, ylabel="silhouette"
        )
        axes.grid(axis="y")
        number_ticks(axes, list(starts + widths / 2), clusters)
        return figure

    n_drawn = sum(len(values[each.cluster]) for each in clusters)
    caption = (
        f"Each sliver is {sampled_rows(n_drawn, sum(each.size for each in clusters))}. Near 1 it "
        f"sits firmly in its {roster.noun}, near 0 on a border, and below 0 it is nearer another."
    )
    caption += roster.note_on_drawn()
    if len(clusters) < len(roster.drawn):
        caption += f" A {roster.noun} with no sampled row is left out."
    return picture(draw, "silhouette", "Silhouettes", caption)


def sizes(results: Results, roster: Roster) -> Picture | None:
    """For more clusters than the cards show at a glance."""
    if roster.count <= _MANY:
        return None
    middle = roster.sizes[roster.count // 2]

    def draw(width: float) -> Figure:
        figure = new_figure(width, 2.2)
        axes = figure.subplots()
        if roster.count == len(roster.drawn):
            axes.bar(
                range(roster.count), roster.sizes, color=[each.colour for each in roster.drawn]
            )
            axes.set(xlim=(-0.6, roster.count - 0.4), xlabel=roster.noun)
            number_ticks(axes, range(roster.count), roster.drawn)
        else:
            heights, counts = np.unique(roster.sizes, return_counts=True)
            axes.stairs(heights[::-1], np.cumsum([0, *counts[::-1]]), fill=True, color=SOFT)
            axes.set(xlim=(0, roster.count), xlabel=f"{roster.noun}s, largest first")
            axes.locator_params("x", nbins=5)
        if roster.sizes[0] > 100 * max(middle, 1):
            axes.set(yscale="log", ylabel="rows (log scale)", ylim=(0.5, None))
        else:
            axes.set_ylabel("rows")
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.grid(axis="y")
        return figure

    caption = (
        f"The largest has {counted(roster.sizes[0], 'row')}, the middle one {middle:,} and the "
        f"smallest {roster.sizes[-1]:,}."
    )
    return picture(draw, "sizes", "Sizes", caption)
