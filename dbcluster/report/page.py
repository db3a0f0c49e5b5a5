"""Fills the template with a run's words, tables and pictures."""

from collections import defaultdict
from datetime import UTC

from jinja2 import Environment, PackageLoader, StrictUndefined

from dbcluster.db.schema.installation import RELEASE
from dbcluster.report import summary, wording
from dbcluster.report.measures import grouped_readings
from dbcluster.report.pictures import draw_pictures
from dbcluster.report.queries import Results
from dbcluster.report.roster import GREY, Roster, ink_on

_LINEAGES = {"new": "new", "split": "split from", "merged": "merged from"}


def render_page(results: Results) -> str:
    environment = Environment(
        loader=PackageLoader("dbcluster.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": wording.percent,
        "shortened": wording.shortened,
        "thousands": "{:,}".format,
        "ink": ink_on,
    }
    roster = Roster(results)
    return environment.get_template("page.html").render(
        run=results.run,
        finished=f"{results.run.finished_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
        title=summary.title(results, roster),
        sentences=summary.sentences(results, roster),
        figures=summary.headline_figures(results, roster),
        warnings=results.warnings,
        roster=roster,
        grey=GREY,
        rules={each.cluster: each for each in results.rules},
        scores=_scores(results),
        lineages=_lineages(results),
        pictures=draw_pictures(results, roster),
        readings=grouped_readings(results),
        settings=summary.settings(results),
        release=RELEASE,
    )


def _scores(results: Results) -> dict[str, dict[int, float]]:
    scores: dict[str, dict[int, float]] = defaultdict(dict)
    for each in results.cluster_metrics:
        scores[each.metric][each.cluster] = each.value
    return dict(sorted(scores.items()))


def _lineages(results: Results) -> dict[int, str]:
    """Where a segment came from. A first version, where all are new, has nothing to tell."""
    if results.run.version == 1:
        return {}
    return {
        each.segment_id: f"{_LINEAGES[each.event]} {each.related_segments or ''}".strip()
        for each in results.segments
        if each.event in _LINEAGES
    }
