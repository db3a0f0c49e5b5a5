"""A scoring against its version's fit."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dbcluster.report.measures import PSI_CHANGED, PSI_MOVED
from dbcluster.report.pictures.canvas import HALF, INK, SOFT, Picture, finish, new_figure
from dbcluster.report.queries import DRAWN_COLUMNS, Record, Results
from dbcluster.report.roster import GREY, Roster
from dbcluster.report.wording import percent, shortened


def shares(results: Results, roster: Roster) -> Picture | None:
    segments = {each.number: each for each in roster.listed}
    found = [each for each in results.drift if each.kind == "share" and each.segment_id in segments]
    if not found:
        return None
    drawn = sorted(found[:DRAWN_COLUMNS], key=lambda each: (-each.value, each.segment_id))
    clusters = [segments[each.segment_id] for each in drawn]
    figure, axes = _bar_chart(
        [roster.tick(each) for each in clusters],
        [f"{percent(each.fit_value, 1)} → {percent(each.value, 1)}" for each in drawn],
    )
    places = range(len(drawn))
    axes.barh(places, [each.value for each in drawn], 0.6, color=[each.colour for each in clusters])
    axes.plot([each.fit_value for each in drawn], places, "|", color=INK, ms=13, mew=2)
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.set_xlabel("share of the rows")
    caption = "Bars are the shares in this scoring, and black marks those at the fit."
    if len(drawn) < roster.count:
        caption += f" These {len(drawn)} of {roster.count:,} segments changed most."
    return finish(figure, "share-drift", "Drift in the segments' shares", caption)


def features(results: Results, roster: Roster) -> Picture | None:
    found = [each for each in results.drift if each.kind == "feature" and each.psi is not None]
    if not (drawn := found[:DRAWN_COLUMNS]):
        return None
    figure, axes = _bar_chart(
        [shortened(each.feature, 24) for each in drawn], [_change(each) for each in drawn]
    )
    colours = [
        INK if each.psi > PSI_CHANGED else SOFT if each.psi >= PSI_MOVED else GREY for each in drawn
    ]
    axes.barh(range(len(drawn)), [each.psi for each in drawn], 0.6, color=colours)
    for limit in (PSI_MOVED, PSI_CHANGED):
        axes.axvline(limit, color=SOFT, lw=1, ls="--")
    axes.set(xlim=(0, 1.1 * max(PSI_CHANGED, drawn[0].psi)), xlabel="population stability index")
    caption = (
        f"Under {PSI_MOVED} is usually taken as stable, and over {PSI_CHANGED} as changed. In "
        "brackets is how far the mean moved, in standard deviations."
    )
    if len(drawn) < len(found):
        caption += f" These {len(drawn)} of {len(found):,} changed most."
    return finish(figure, "feature-drift", "Drift in the features", caption)


def _change(feature: Record) -> str:
    shift = "" if feature.shift is None else f" ({feature.shift:+z.2f})"
    return f"{feature.psi:.2f}{shift}"


def _bar_chart(names: Sequence[str], figures: Sequence[str]) -> tuple[Figure, Axes]:
    """Lines from the top down, named on the left and with their figures on the right."""
    figure = new_figure(HALF, max(2.2, 0.7 + 0.24 * len(names)))
    axes = figure.subplots()
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params("y", length=0, labelcolor=INK)
    axes.locator_params("x", nbins=5)
    right = axes.secondary_yaxis("right")
    right.set_ticks(range(len(figures)), figures)
    right.tick_params(length=0)
    right.spines[:].set_visible(False)
    return figure, axes
