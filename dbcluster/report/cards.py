"""Who each cluster is, and what it is worth."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from dbcluster.core.data.column_names import words_of
from dbcluster.report.queries import Record, Records, Results
from dbcluster.report.roster import Cluster, Roster
from dbcluster.report.wording import listed, percent, quantity, shortened

_MOST_TRAITS, _MOST_EXAMPLES = 5, 5
_NOTABLE_EFFECT = 0.3  # standard deviations
_NOTABLE_WORTH = 0.05  # by which a share of an amount exceeds the share of the rows
_LINEAGES = {"new": "New, with rows from", "split": "Split from", "merged": "Merged from"}


class Trait(NamedTuple):
    name: str
    value: str
    direction: str  # "higher" or "lower" than in all rows, or nothing
    overall: str  # known for shares only: the views have no overall median


class Card(NamedTuple):
    cluster: Cluster
    lineage: str
    worth: dict[str, float]  # its share of each amount
    traits: list[Trait]
    keywords: Records
    examples: list[str]


def make_cards(results: Results, roster: Roster) -> list[Card]:
    """One for each listed cluster. Only the largest have traits, keywords and examples."""
    totals, traits, keywords, exemplars = map(
        _by_cluster, (results.totals, results.traits, results.keywords, results.exemplars)
    )
    lineages = _lineages(results, roster)

    def card(cluster: Cluster) -> Card:
        shares = {each.feature: each.share_of_total for each in totals[cluster.cluster]}
        # The rows of a table with no key were only numbered, and nobody could look them up.
        keys = [each.row_key for each in exemplars[cluster.cluster] if results.run.key]
        return Card(
            cluster,
            lineages.get(cluster.number, ""),
            {name: shares[name] for name in results.amounts if name in shares},
            _traits(traits[cluster.cluster]),
            keywords[cluster.cluster],
            list(dict.fromkeys(keys))[:_MOST_EXAMPLES],
        )

    return [card(each) for each in roster.listed]


def worthiest(results: Results, cards: list[Card]) -> str:
    """A sentence on the cluster whose share of the first amount most exceeds that of the rows."""
    valued = [each for each in cards if each.worth.keys() & results.amounts[:1]]
    if not valued or results.run.group_by:  # shares of different groups do not compare
        return ""
    amount = results.amounts[0]
    best = max(valued, key=lambda each: each.worth[amount] - each.cluster.share)
    share = best.cluster.share
    if best.worth[amount] - share < _NOTABLE_WORTH:
        return ""
    return (
        f"{shortened(best.cluster.name, 60)} has {percent(share)} of the rows and "
        f"{percent(best.worth[amount])} of all {amount}."
    )


def is_share(profile: Record) -> bool:
    """A category's share, or the rate of a flag. Runs of 0.1.0 wrote a flag as true or false."""
    is_flag = profile.typical.endswith("%") or profile.typical in ("true", "false")
    return bool(profile.category is not None or is_flag)


def typical_value(profile: Record, digits: int = 3) -> str:
    if profile.mean is None:
        return ""
    if is_share(profile):
        return percent(profile.mean)
    with suppress(ValueError):  # dates and intervals are already words
        return quantity(float(profile.typical), digits)
    return profile.typical.partition(" ")[0] if ":" in profile.typical else profile.typical


def _by_cluster(rows: Records) -> defaultdict[int, list[Record]]:
    found = defaultdict(list)
    for each in rows:
        found[each.cluster].append(each)
    return found


def _traits(ranked: Records) -> list[Trait]:
    """A column at most once, and of its categories only one that marks the cluster out.

    Of a series such as sales_2023 and sales_2024, all but the strongest wait for other columns.
    """
    strongest: dict[str, Record] = {}
    for each in ranked:
        if each.category is None or each.effect >= _NOTABLE_EFFECT:
            strongest.setdefault(each.feature, each)
    series = [words_of(name) for name in strongest]
    profiles = list(strongest.values())

    def can_wait(i: int) -> bool:
        return series[i] in series[:i] or abs(profiles[i].effect) < _NOTABLE_EFFECT

    shown = sorted(range(len(profiles)), key=can_wait)[:_MOST_TRAITS]
    return [_trait(profiles[i]) for i in sorted(shown)]


def _trait(profile: Record) -> Trait:
    name = profile.feature
    if profile.category is not None:
        name += f": {shortened(profile.category, 60)}"
    direction = "higher" if profile.effect > 0 else "lower"
    is_close = abs(profile.mean - profile.overall_mean) < 0.05 * abs(profile.mean)
    return Trait(
        name,
        typical_value(profile, 5 if is_close and abs(profile.effect) >= _NOTABLE_EFFECT else 3),
        direction if abs(profile.effect) >= _NOTABLE_EFFECT else "",
        percent(profile.overall_mean) if is_share(profile) else "",
    )


def _lineages(results: Results, roster: Roster) -> dict[int, str]:
    """Where a segment came from. A first version, where all are new, has nothing to tell."""

    def words(segment: Record) -> str:
        if not segment.related_segments:
            return "New"
        related = [roster.segment(int(each)) for each in segment.related_segments.split(",")]
        return f"{_LINEAGES[segment.event]} {listed([shortened(r.name, 40) for r in related])}"

    if results.run.version == 1:
        return {}
    return {each.segment_id: words(each) for each in results.segments if each.event in _LINEAGES}
