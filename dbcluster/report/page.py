"""Fills the templates with a run's words, tables and pictures."""

import re
from collections import defaultdict

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dbcluster.algorithms import ALGORITHMS
from dbcluster.db.schema.installation import RELEASE
from dbcluster.report import change, heat_maps, summary, wording
from dbcluster.report.cards import make_cards, worthiest
from dbcluster.report.measures import grouped_readings
from dbcluster.report.pictures import draw_pictures
from dbcluster.report.queries import CARDS, Results
from dbcluster.report.roster import Roster, ink_on
from dbcluster.report.rules import in_words
from dbcluster.report.verdict import TITLES, judge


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
        "counted": wording.counted,
        "moment": wording.moment,
        "thousands": "{:,}".format,
        "breakable": _breakable,
        "ink": ink_on,
        "in_words": in_words,
    }
    roster = Roster(results)
    cards = make_cards(results, roster)
    sentences = [
        *summary.opening(results, roster),
        worthiest(results, cards),
        *change.headlines(results),
    ]
    return environment.get_template("page.html").render(
        results=results,
        run=results.run,
        roster=roster,
        title=summary.title(results, roster),
        opening=" ".join(filter(None, sentences)),
        cards=cards[:CARDS],
        smaller=cards[CARDS:],
        verdict=judge(results, roster),
        verdict_titles=TITLES,
        movement=change.movement(results, roster),
        drift=change.drift(results, roster),
        uses=summary.column_uses(results),
        reduction=summary.reduction(results),
        reason_for_k=summary.reason_for_k(results),
        algorithms=ALGORITHMS,
        profiles=heat_maps.profiles(results, roster),
        centres=heat_maps.centres(results, roster),
        contingency=heat_maps.contingency(results, roster),
        pictures=draw_pictures(results, roster),
        rules={each.cluster: each for each in results.rules},
        scores=_scores(results),
        readings=grouped_readings(results),
        settings=summary.settings(results),
        release=RELEASE,
    )


def _breakable(text: str) -> Markup:
    """Lets a line break between the words of snake_case and camelCase, rather than within one."""
    return Markup("<wbr>").join(re.split(r"(?<=_)|(?<=[a-z])(?=[A-Z])", text))


def _scores(results: Results) -> dict[str, dict[int, float]]:
    scores: dict[str, dict[int, float]] = defaultdict(dict)
    for each in results.cluster_metrics:
        scores[each.metric][each.cluster] = each.value
    for each in results.certainties:
        scores["probability"][each.cluster] = each.probability
    return dict(sorted(scores.items()))
