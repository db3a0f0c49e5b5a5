"""Explains a clustering: from columns and labels to profiles, descriptions, keywords and rules.

Each cluster is compared with the whole table, one column at a time (`effect_sizes`), and those
figures are listed as `profiles`. The most promising columns are sampled (`weighted_sample`), put
into words (`trait_choice`, `descriptions`), and searched for a SQL condition that picks the cluster
out (`rules`). Free text is described by its `keywords`, and coordinates as `places`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dbcluster.core.data.arrays import Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.data.sampling import generator
from dbcluster.core.data.weights import NO_WEIGHTS
from dbcluster.core.explain.cluster_rows import sort_by_cluster
from dbcluster.core.explain.descriptions import NOTHING_STANDS_OUT, describe
from dbcluster.core.explain.effect_sizes import contrast_columns
from dbcluster.core.explain.keywords import (
    IN_DESCRIPTION,
    Keyword,
    find_keywords,
    is_free_text,
    is_name,
)
from dbcluster.core.explain.places import contrast_places, describe_places, locate
from dbcluster.core.explain.profiles import Profile, profile
from dbcluster.core.explain.rules.rule_induction import Rule, RuleFinder, WholeSource
from dbcluster.core.explain.weighted_sample import by_row_weight, draw_sample, shortlist
from dbcluster.runtime.lockstep import Staged


@dataclass(frozen=True)
class Explanation:
    profiles: tuple[Profile, ...] = ()  # by label, then rank
    descriptions: tuple[str, ...] = ()  # by label
    rules: tuple[Rule, ...] = ()  # by label
    keywords: tuple[Keyword, ...] = ()  # by label, then rank
    namesakes: dict[int, int] = field(default_factory=dict)  # by label: the row that names a place


def explain(
    features: Sequence[Column],
    described: Sequence[Column],
    labels: Labels,
    seed: int,
    whole: WholeSource | None = None,
    on_globe: bool = False,
) -> Staged[Explanation]:
    """Noise counts in the whole only. `on_globe` features are a latitude and a longitude."""
    if labels.max(initial=-1) < 0:
        return Explanation()
    weights = next((column.weights for column in (*features, *described)), NO_WEIGHTS)
    clusters = sort_by_cluster(labels, generator(seed), weights)
    feature_names = {column.name for column in features}
    described = [column for column in described if column.name not in feature_names]
    texts = {column.name: column for column in described if is_free_text(column)}
    others = contrast_columns(_scalars([c for c in described if c.name not in texts]), clusters)
    finder = RuleFinder(clusters, whole)
    namesakes: dict[int, int] = {}

    if on_globe:
        places = locate(features[0], features[1], clusters)
        own = contrast_places(places, clusters)
        names = [texts.pop(name) for name, column in list(texts.items()) if is_name(column)]
        phrases, namesakes = describe_places(places, others, names, clusters)
        rules = finder.for_places(places.latitude, places.longitude, draw_sample(own, clusters))
    elif (own := contrast_columns(_scalars(features), clusters)) or others:
        yield
        telling, candidates = shortlist(own or others)
        sample = draw_sample(telling, clusters)
        phrases = describe(telling, by_row_weight(sample, clusters))
        yield
        rules = finder.for_columns([each.column for each in telling], sample, candidates)
    else:
        phrases = ["no distinctive words" if texts else "no column to describe it by"] * clusters.k
        rules = finder.for_no_columns()

    yield
    keywords = find_keywords(list(texts.values()), clusters)
    if clusters.sizes[0] == len(labels) and not on_globe:
        phrases = ["all rows"]
    descriptions = tuple(
        _with_keywords(phrase, terms, bool(own))
        for phrase, terms in zip(phrases, keywords, strict=True)
    )
    listed = tuple(keyword for terms in keywords for keyword in terms)
    return Explanation(profile(own + others, clusters.k), descriptions, rules, listed, namesakes)


def _scalars(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.kind != "vector"]


def _with_keywords(phrase: str, keywords: list[Keyword], is_of_features: bool) -> str:
    """Keywords follow what the features say, and replace what other described columns say."""
    terms = ", ".join(keyword.term for keyword in keywords[:IN_DESCRIPTION])
    if terms and is_of_features and phrase != NOTHING_STANDS_OUT:
        return f"{phrase}; {terms}"
    return terms or phrase
