"""The heat maps: profiles, vectors' centres, known classes and a model's transitions."""

from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import TypeVar

from dbcluster.report.pictures.canvas import Picture, finish
from dbcluster.report.pictures.heat_map import Scale, heat_map, shares_of
from dbcluster.report.queries import DRAWN_CLUSTERS, DRAWN_COLUMNS, Record, Results
from dbcluster.report.roster import GREY, NOISE, Roster
from dbcluster.report.wording import figure, percent, shortened

Key = TypeVar("Key", bound=Hashable)

_EFFECTS = Scale("RdBu_r", -3, 3, "effect")


def profiles(results: Results, roster: Roster) -> Picture | None:
    if not (found := results.profiles):
        return None
    order = _places(each.feature for each in [*results.features, *found])
    in_order = sorted(found, key=lambda each: (order[each.feature], each.category or ""))
    headings = {each.place: _heading(each) for each in in_order}
    rows, columns = _places(each.cluster for each in roster.drawn), _places(headings)
    cells = {}
    for place, column in columns.items():
        own = [each for each in found if each.place == place]
        for each, text in zip(own, _typical_values(own), strict=True):
            cells[rows[each.cluster], column] = each.effect or 0.0, text
    drawing = heat_map(_row_names(roster), list(headings.values()), cells, _EFFECTS)
    caption = (
        "Red is above the overall mean and blue below, in standard deviations. Any figures "
        "are medians, or shares."
    )
    if any(each.described for each in found):
        caption += " A column with * took no part in the clustering."
    if found[0].n_columns > DRAWN_COLUMNS:
        caption += f" These are the {DRAWN_COLUMNS} most telling of {found[0].n_columns:,} columns."
    return finish(drawing, "profiles", "What sets them apart", caption + roster.note_on_drawn())


def centres(results: Results, roster: Roster) -> Picture | None:
    if not (reach := max((abs(each.gap) for each in results.centroids), default=0)):
        return None
    rows = _places(each.cluster for each in roster.drawn)
    columns = _places(each.feature for each in results.centroids)
    cells = {
        (rows[each.cluster], columns[each.feature]): (each.gap, "") for each in results.centroids
    }
    scale = Scale("RdBu_r", -reach, reach, "difference")
    drawing = heat_map(_row_names(roster), [shortened(name, 24) for name in columns], cells, scale)
    caption = (
        f"The {len(columns)} dimensions in which the centres differ most. Red is above the "
        "centres' mean and blue below."
    )
    return finish(drawing, "centres", "Where the centres differ", caption + roster.note_on_drawn())


def contingency(results: Results, roster: Roster) -> Picture | None:
    rows = _places([*(each.cluster for each in roster.drawn), *[NOISE] * bool(roster.n_noise)])
    if not (found := [each for each in results.contingency if each.cluster in rows]):
        return None
    # Each class goes by the cluster that has most of it, so that agreement makes a diagonal.
    homes = {each.name: rows[each.cluster] for each in sorted(found, key=lambda each: each.n_rows)}
    columns = _places(sorted(homes, key=lambda name: (homes[name], name)))
    cells = {
        (rows[each.cluster], columns[each.name]): (each.n_rows / each.total, f"{each.n_rows:,}")
        for each in found
    }
    drawing = heat_map(
        _row_names(roster) + [("Noise", GREY)] * (NOISE in rows),
        [shortened(name, 24) for name in columns],
        cells,
        shares_of(roster.noun),
    )
    caption = f"Rows by {roster.noun} and known class. A good match has one dark cell in each line."
    if found[0].n_classes > DRAWN_COLUMNS:
        caption += f" These are the {DRAWN_COLUMNS} largest of {found[0].n_classes:,} classes."
    title = "Against the known classes"
    return finish(drawing, "contingency", title, caption + roster.note_on_drawn())


def transitions(results: Results, roster: Roster) -> Picture | None:
    if not (found := results.transitions):
        return None
    before: Counter[int | None] = Counter()
    after: Counter[int] = Counter()
    for each in found:
        before[each.from_segment_id] += each.n_rows
        after[each.to_segment_id] += each.n_rows
    rows = _places(sorted(dict(before.most_common(DRAWN_CLUSTERS)), key=_segment_order))
    columns = _places(sorted(dict(after.most_common(DRAWN_CLUSTERS)), key=_segment_order))
    cells = {
        (rows[each.from_segment_id], columns[each.to_segment_id]): (
            each.n_rows / before[each.from_segment_id],
            f"{each.n_rows:,}",
        )
        for each in found
        if each.from_segment_id in rows and each.to_segment_id in columns
    }
    names = {each.from_segment_id: each.from_segment_name for each in found}
    colours: dict[int | None, str] = {each.number: each.colour for each in roster.listed}

    def name(segment: int | None) -> str:
        return "New rows" if segment is None else roster.tick_for(segment, names[segment])

    drawing = heat_map(
        [(name(segment), colours.get(segment)) for segment in rows],
        [
            "to " * (len(columns) <= 20) + ("noise" if each == NOISE else str(each))
            for each in columns
        ],
        cells,
        shares_of("the line"),
    )
    caption = (
        f"Each line is a segment before this run, under version {found[0].from_version}, and each "
        "column is where its rows are now."
    )
    if len(rows) < len(before) or len(columns) < len(after):
        caption += f" Only the {DRAWN_CLUSTERS} largest on each side are drawn."
    return finish(drawing, "transitions", "Movement between segments", caption)


def _segment_order(segment: int | None) -> tuple[bool, bool, int]:
    return segment is None, segment == NOISE, segment or 0


def _places(keys: Iterable[Key]) -> dict[Key, int]:
    return {key: place for place, key in enumerate(dict.fromkeys(keys))}


def _row_names(roster: Roster) -> list[tuple[str, str | None]]:
    return [(roster.tick(each), each.colour) for each in roster.drawn]


def _heading(profile: Record) -> str:
    name = shortened(profile.feature, 24) + "*" * profile.described
    return name if profile.category is None else f"{name}\n{shortened(profile.category, 24)}"


def _typical_values(column: list[Record]) -> list[str]:
    """More digits where three would hide the differences, as between places in one town."""
    short, full = ([_typical(each, digits) for each in column] for digits in (3, 5))
    return short if 2 * len(set(short)) > len(set(full)) else full


def _typical(profile: Record, digits: int) -> str:
    if profile.mean is None:
        return ""
    if profile.category is not None or profile.typical in ("true", "false"):
        return percent(profile.mean)
    with suppress(ValueError):  # dates and intervals are already words
        return figure(float(profile.typical), digits)
    return profile.typical.partition(" ")[0] if ":" in profile.typical else profile.typical
