"""The curves behind the choice of k."""

import math

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dbcluster.core.data.findings import CLEAR_SEPARATION
from dbcluster.report.pictures.canvas import INK, SOFT, WIDE, Picture, new_figure, picture
from dbcluster.report.queries import Results
from dbcluster.report.roster import Roster

_TITLES = {
    "bic": "BIC: lower is better",
    "reproducibility": "Repeatability: higher is better",
    "separation": "Evidence for gaps: clear above the line",
    "silhouette": "Mean silhouette: higher is better",
    "wss": "Within sum of squares: look for the elbow",
    "gap": "Gap statistic: higher is better",
}
_MOST_CURVES = 3


def curves(results: Results, roster: Roster) -> Picture | None:
    scores: dict[str, dict[int, float]] = {}
    for each in results.k_scores:
        scores.setdefault(each.metric, {})[each.k] = each.value
    drawn = [metric for metric in _TITLES if len(scores.get(metric, ())) > 1][:_MOST_CURVES]
    if not drawn:
        return None
    chosen = results.run.k

    def draw(width: float) -> Figure:
        figure = new_figure(width, 2.5 if width == WIDE else 1.9 * len(drawn))
        shape = (1, len(drawn)) if width == WIDE else (len(drawn), 1)
        for axes, metric in zip(figure.subplots(*shape, squeeze=False).flat, drawn, strict=True):
            curve = scores[metric]
            ks = range(min(curve), max(curve) + 1)
            values = [curve.get(k, math.nan) for k in ks]  # no line crosses a k that was not tried
            axes.plot(ks, values, color=SOFT, marker="o", ms=4 if len(ks) <= 40 else 2.5, lw=1.5)
            axes.axvline(chosen, color=INK, lw=1, ls="--")
            if chosen in curve:
                axes.plot(chosen, curve[chosen], "o", color=INK, ms=8, mec="white")
            axes.set(title=_TITLES[metric], xlabel=f"number of {roster.noun}s")
            if metric == "separation":
                axes.set_ylim(-0.2, 5.2)
                axes.axhline(CLEAR_SEPARATION, color=INK, lw=1)
            axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
            axes.grid(axis="y")
        return figure

    caption = f"The dashed line marks {chosen}."
    if "wss" in drawn and (bends := scores.get("elbow")) and max(bends.values()) > 0:
        caption += (
            f" The elbow, where more stop paying off, is at {max(bends, key=lambda k: bends[k])}."
        )
    return picture(draw, "choice", f"How many {roster.noun}s?", caption)
