"""From columns and labels to profiles, descriptions and rules."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import Labels
from dbcluster.core.data.columns import Column
from dbcluster.core.explain.contrasts import contrast_columns
from dbcluster.core.explain.descriptions import describe
from dbcluster.core.explain.groups import group_rows
from dbcluster.core.explain.profiles import Profile, profile
from dbcluster.core.explain.rules import Rule, WholeSource, find_rules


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
    groups = group_rows(labels, np.random.default_rng(seed))
    names = {column.name for column in features}
    own = _scalars(features)
    others = _scalars([column for column in described if column.name not in names])
    contrasts = contrast_columns(own + others, groups)
    telling = contrasts[: len(own)] or contrasts
    return Explanation(
        profile(contrasts, groups.k), describe(telling, groups), find_rules(telling, groups, whole)
    )


def _scalars(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.kind != "vector"]
