"""Explains a clustering: from columns and labels to profiles, descriptions and rules.

Each cluster is compared with the whole table, one column at a time (`effect_sizes`). Those figures
are listed as `profiles`, the strongest few are put into words (`descriptions`), and the most
promising columns are searched for a SQL condition that picks the cluster out (`rules`).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.explain.cluster_rows import sort_by_cluster
from dbcluster.core.explain.descriptions import describe
from dbcluster.core.explain.effect_sizes import contrast_columns
from dbcluster.core.explain.profiles import Profile, profile
from dbcluster.core.explain.rules.rule_induction import Rule, WholeSource, find_rules


@dataclass(frozen=True)
class Explanation:
    profiles: tuple[Profile, ...] = ()  # by label, then rank
    descriptions: tuple[str, ...] = ()  # by label
    rules: tuple[Rule, ...] = ()  # by label


def explain(
    features: Sequence[Column],
    described: Sequence[Column],
    labels: Labels,
    seed: int,
    whole: WholeSource | None = None,
) -> Explanation:
    """Profile, describe and find a rule for each cluster. Noise counts in the whole only."""
    if labels.max(initial=-1) < 0:
        return Explanation()
    clusters = sort_by_cluster(labels, np.random.default_rng(seed))
    names = {column.name for column in features}
    own = _scalars(features)
    others = _scalars([column for column in described if column.name not in names])
    contrasts = contrast_columns(own + others, clusters)
    telling = contrasts[: len(own)] or contrasts
    return Explanation(
        profile(contrasts, clusters.k),
        describe(telling, clusters),
        find_rules(telling, clusters, whole),
    )


def _scalars(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.kind != "vector"]
