"""Heat maps of profiles, vectors' centres and known classes, with a column for each cluster.

They are tables and not pictures, so that their figures keep their size on any screen. One that is
too wide goes on in a band below.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib import colormaps
from matplotlib.colors import to_hex

from dbcluster.report.cards import typical_value
from dbcluster.report.queries import DRAWN_COLUMNS, Record, Results
from dbcluster.report.roster import Cluster, Roster
from dbcluster.report.wording import quantity, shortened

_LETTER, _PADDING, _LEAST_CELL = 7.7, 6, 38  # pixels
_STRONGEST_EFFECT = 3


class Cell(NamedTuple):
    text: str
    colour: str


class Line(NamedTuple):
    name: str
    cells: dict[int, Cell]  # by cluster


@dataclass(frozen=True)
class Grid:
    name: str
    title: str
    caption: str
    clusters: list[Cluster]
    lines: list[Line]

    def bands(self, room: int) -> list[list[Cluster]]:
        """The clusters in runs of about equal length, whose cells fit in so many pixels."""
        longest = max(len(cell.text) for line in self.lines for cell in line.cells.values())
        most = max(room // max(_LETTER * longest + _PADDING, _LEAST_CELL), 1)
        count = len(self.clusters)
        step = math.ceil(count / math.ceil(count / most))
        return [self.clusters[start : start + step] for start in range(0, count, step)]


def profiles(results: Results, roster: Roster) -> Grid | None:
    if not (found := results.profiles):
        return None
    by_place: defaultdict[int, list[Record]] = defaultdict(list)
    for each in found:
        by_place[each.place].append(each)
    # The strongest column comes first, and its categories stay together.
    order = list(dict.fromkeys(each.feature for each in found))
    lines = [
        Line(_heading(own[0]), _profile_cells(own))
        for own in sorted(by_place.values(), key=lambda own: order.index(own[0].feature))
    ]
    caption = (
        f"Each figure is the {roster.noun}'s median, or its share of rows. Red means that its "
        "average is above that of all rows, and blue below; the darker, the further."
    )
    if results.run.group_by:
        caption += f" Each is compared with its own {results.run.group_by}."
    if any(each.described for each in found):
        caption += " A column with * took no part in the clustering."
    if found[0].n_columns > DRAWN_COLUMNS:
        caption += f" These are the {DRAWN_COLUMNS} most telling of {found[0].n_columns:,}."
    caption += roster.note_on_drawn()
    return Grid("profiles", "What sets them apart", caption, roster.drawn, lines)


def centres(results: Results, roster: Roster) -> Grid | None:
    by_feature: defaultdict[str, list[Record]] = defaultdict(list)
    for each in results.centroids:
        by_feature[each.feature].append(each)
    gaps: dict[tuple[str, int], float] = {}
    for name, own in by_feature.items():
        mean = sum(each.scaled_value for each in own) / len(own)
        gaps |= {(name, each.cluster): each.scaled_value - mean for each in own}
    if not (reach := max(map(abs, gaps.values()), default=0)):
        return None

    def cell(centre: Record) -> Cell:
        gap = gaps[centre.feature, centre.cluster]
        return Cell(quantity(centre.value), _diverging(0.8 * gap / reach))

    lines = [Line(name, {c.cluster: cell(c) for c in own}) for name, own in by_feature.items()]
    caption = "Red is above the centres' mean, and blue below." + roster.note_on_drawn()
    return Grid("centres", "Where the centres differ", caption, roster.drawn, lines)


def contingency(results: Results, roster: Roster) -> Grid | None:
    clusters = [*roster.drawn, roster.noise] if roster.noise.size else roster.drawn
    places = {each.cluster: place for place, each in enumerate(clusters)}
    if not (found := [each for each in results.contingency if each.cluster in places]):
        return None
    cells: defaultdict[str, dict[int, Cell]] = defaultdict(dict)
    for each in found:
        colour = to_hex(colormaps["Blues"](0.05 + 0.8 * each.n_rows / each.total))
        cells[each.name][each.cluster] = Cell(f"{each.n_rows:,}", colour)
    # Each class goes by the cluster that has most of it, so that agreement makes a diagonal.
    homes = {each.name: places[each.cluster] for each in sorted(found, key=lambda c: c.n_rows)}
    order = sorted(homes, key=lambda name: (homes[name], name))
    caption = (
        f"Rows by known class and {roster.noun}. A good match has one dark cell in each column."
    )
    if found[0].n_classes > DRAWN_COLUMNS:
        caption += f" These are the {DRAWN_COLUMNS} largest of {found[0].n_classes:,} classes."
    caption += roster.note_on_drawn()
    lines = [Line(shortened(name, 60), cells[name]) for name in order]
    return Grid("contingency", "Against the known classes", caption, clusters, lines)


def _diverging(strength: float) -> str:
    """From blue at -1 to red at 1."""
    return to_hex(colormaps["RdBu_r"](0.5 + 0.45 * max(-1.0, min(strength, 1.0))))


def _heading(profile: Record) -> str:
    name = profile.feature + "*" * profile.described
    return name if profile.category is None else f"{name}: {shortened(profile.category, 60)}"


def _profile_cells(line: list[Record]) -> dict[int, Cell]:
    """More digits where three would hide the differences, as between places in one town."""
    short, full = ([typical_value(each, digits) for each in line] for digits in (3, 5))
    texts = short if 2 * len(set(short)) > len(set(full)) else full
    return {
        each.cluster: Cell(text, _diverging((each.effect or 0.0) / _STRONGEST_EFFECT))
        for each, text in zip(line, texts, strict=True)
    }
