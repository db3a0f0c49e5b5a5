"""A grid of coloured cells, which holds their figures while there is room."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import offset_copy

from dbcluster.report.pictures.canvas import HALF, INK, WIDE, new_figure
from dbcluster.report.roster import ink_on
from dbcluster.report.wording import text_width

_MOST_FIGURES = 400
_LETTER = 0.075  # inches


@dataclass(frozen=True)
class Scale:
    colours: str
    lowest: float
    highest: float
    meaning: str


def shares_of(whole: str) -> Scale:
    return Scale("Blues", 0, 1, f"share of {whole}")


def heat_map(
    rows: Sequence[tuple[str, str | None]],
    columns: Sequence[str],
    cells: Mapping[tuple[int, int], tuple[float, str]],
    scale: Scale,
) -> Figure:
    """`rows` have a name and perhaps a colour. `cells` have a value and a text, by their place."""
    names = [name for name, _ in rows]
    margin = 0.9 + _LETTER * max(map(text_width, names))
    text_room = _LETTER * max(len(text) for _, text in cells.values()) + 0.06
    heading_room = _LETTER * max(text_width(line) for each in columns for line in each.split("\n"))
    column_room = max(text_room, heading_room, 0.35)
    is_narrow = margin + len(columns) * column_room <= HALF and len(rows) <= 16
    width = HALF if is_narrow else WIDE
    cell_width = (width - margin) / len(columns)
    cell_height = float(np.clip(2.9 / len(rows), 0.24 if len(rows) <= 30 else 0.115, 0.72))
    is_slanted = heading_room > cell_width
    grid_height = cell_height * len(rows)
    figure = new_figure(width, max(1.7, grid_height + 0.4 + is_slanted * 0.6 * heading_room))
    axes = figure.subplots()

    values = np.full((len(rows), len(columns)), np.nan)
    for place, (value, _) in cells.items():
        values[place] = value
    norm = Normalize(scale.lowest, scale.highest)
    colours = colormaps[scale.colours].with_extremes(bad="#f7f8fa")
    is_dense = values.size > 2 * _MOST_FIGURES
    mesh = axes.pcolormesh(
        values, cmap=colours, norm=norm, edgecolors="white", lw=0.3 if is_dense else 1.5,
        rasterized=is_dense,
    )  # fmt: skip
    if len(cells) <= _MOST_FIGURES and cell_height >= 0.24 and cell_width >= 0.75 * text_room:
        size = 9 if cell_width >= 1.1 * text_room else 7
        for (row, column), (value, text) in cells.items():
            axes.text(
                column + 0.5, row + 0.5, text, color=ink_on(colours(norm(value))), size=size,
                ha="center", va="center_baseline", in_layout=False,
            )  # fmt: skip

    axes.set_ylim(len(rows), 0)
    axes.spines[:].set_visible(False)
    axes.xaxis.tick_top()
    axes.tick_params(length=0, labelcolor=INK)
    axes.tick_params("x", labelsize=9 if cell_width > 0.2 else 6.5)
    axes.tick_params("y", pad=14, labelsize=9 if cell_height >= 0.24 else 6.5)
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns)
    if is_slanted:
        lines = [each.replace("\n", ": ") for each in columns]
        angle = 40 if cell_width > 0.2 else 90
        axes.set_xticklabels(lines, rotation=angle, ha="left", va="center", rotation_mode="anchor")
        axes.tick_params("x", pad=6)
    axes.set_yticks(np.arange(len(rows)) + 0.5, names)
    axes.scatter(
        np.zeros(len(rows)), np.arange(len(rows)) + 0.5, s=45 if cell_height >= 0.24 else 20,
        c=[colour or "none" for _, colour in rows], lw=0, clip_on=False, in_layout=False,
        transform=offset_copy(axes.get_yaxis_transform(), figure, x=-7, units="points"),
    )  # fmt: skip

    length = min(grid_height, 3.0)
    bar = figure.colorbar(
        mesh, label=scale.meaning, shrink=length / grid_height, aspect=max(length, 1.2) / 0.1,
        anchor=(0, 1), pad=0.02, format=PercentFormatter(1) if scale.lowest == 0 else None,
    )  # fmt: skip
    bar.outline.set_visible(False)
    bar.ax.locator_params(nbins=5)
    bar.ax.tick_params(length=0, labelsize=8)
    return figure
