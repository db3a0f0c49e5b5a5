"""A self-organising map: its U-matrix beside its clusters."""

import math

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dbcluster.report.pictures.canvas import SOFT, WIDE, Picture, new_figure, picture
from dbcluster.report.pictures.cluster_numbers import central, tag_clusters
from dbcluster.report.queries import Results
from dbcluster.report.roster import Roster

_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
_ANGLES = np.radians(np.arange(30, 390, 60))
_HEXAGON = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) / math.sqrt(3)
_RELIEF = LinearSegmentedColormap.from_list("relief", ["#eef1f5", "#7d8ca3", "#141b2b"])
_MOST_OUTLINED = 900
_MOST_NAMED_LAYERS = 25


def u_matrix(results: Results, roster: Roster) -> Picture | None:
    if len(units := results.som_units) < 2:
        return None
    is_hexagonal = results.run.settings["topology"] == "hexagonal"
    x, y, z, hits, heights, clusters = np.array([tuple(each) for each in units], float).T
    if is_hexagonal:
        x, y = x + y % 2 / 2, y * math.sqrt(3) / 2
    corners = _layer_corners(x.max() + 1, y.max() + 1, int(z.max()) + 1)
    centres = np.column_stack([x, y]) + corners[z.astype(int)]
    shape = _HEXAGON if is_hexagonal else _SQUARE
    cells = centres[:, None] + shape
    low, high = cells.min(axis=(0, 1)), cells.max(axis=(0, 1))
    tallness = (high - low)[1] / (high - low)[0]

    height = float(np.clip(5 * tallness + 0.4, 2, 4.6))

    def draw(width: float) -> Figure:
        figure = new_figure(width, height if width == WIDE else 1.6 * height)
        left, right = figure.subplots(*((1, 2) if width == WIDE else (2, 1)))
        is_dense = len(units) > _MOST_OUTLINED or (high - low).max() > 60

        def tiles(outlines: NDArray[np.float64], line_width: float) -> PolyCollection:
            return PolyCollection(
                list(outlines), edgecolors="white", lw=0 if is_dense else line_width,
                rasterized=is_dense, antialiased=not is_dense,
            )  # fmt: skip

        distances, ground, rows = (
            tiles(cells, 0.5),
            tiles(cells, 0.5),
            tiles(centres[:, None] + shape * np.sqrt(hits / hits.max())[:, None, None], 0.5),
        )
        distances.set(array=heights, cmap=_RELIEF)
        colours = [roster.colour_of(int(cluster)) for cluster in clusters]
        ground.set(facecolor=[(colour, 0.25) for colour in colours])
        rows.set(facecolor=colours, linewidth=0)
        left.add_collection(distances)
        right.add_collection(ground)
        right.add_collection(rows)
        bar = figure.colorbar(
            distances, ax=left, label="distance to neighbours", aspect=30, pad=0.03
        )
        bar.ax.spines[:].set_visible(False)

        for axes, title in ((left, "U-matrix"), (right, f"{roster.noun.title()}s and rows")):
            axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
            axes.set_aspect("equal" if 0.1 < tallness < 10 else "auto")
            axes.set_title(title, pad=16 if len(corners) > 1 else 6)
            axes.set_axis_off()
            if 1 < len(corners) <= _MOST_NAMED_LAYERS:
                for layer, (across, up) in enumerate(corners):
                    place = across - 0.5, up + y.max() + 0.6
                    axes.text(*place, f"z = {layer}", size=8, color=SOFT, va="bottom")
        tag_clusters(
            right, ((each, *central(centres[clusters == each.cluster])) for each in roster.drawn)
        )
        return figure

    caption = (
        "Each tile is a unit of the map. In the U-matrix, dark ridges are borders and light "
        f"valleys are groups of alike rows. In the other, a unit has its {roster.noun}'s colour, "
        "filled in proportion to its rows."
    )
    if len(corners) > 1:
        caption += f" The map is three-dimensional, and its {len(corners)} layers lie side by side."
    return picture(draw, "som", "The self-organising map", caption + roster.note_on_colours())


def _layer_corners(width: float, height: float, n_layers: int) -> NDArray[np.float64]:
    """Layers in reading order, in a block about as wide as it is tall."""
    step_across, step_down = 1.1 * width + 0.3, 1.2 * height + 0.5
    per_line = math.ceil(math.sqrt(n_layers * step_down / step_across))
    lines, places = np.divmod(np.arange(n_layers), per_line)
    return np.column_stack([places * step_across, -lines * step_down])
