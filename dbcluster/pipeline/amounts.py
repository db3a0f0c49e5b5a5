"""Marks the amounts in `run_columns`, so that reports and dashboards total the same columns."""

from dataclasses import replace

import numpy as np

from dbcluster.core.explain.amounts import choose_amounts
from dbcluster.core.prepare.steps import Log
from dbcluster.db.results.copy import Columns
from dbcluster.pipeline.outcome import Outcome


def with_amounts(outcome: Outcome) -> Outcome:
    """It goes by the finished tables, so that all the groups of a run share one choice."""
    tables = outcome.tables
    means = _summable_means(tables["profiles"]) if tables["profiles"] else {}
    means.pop(outcome.row["options"]["row_weight"], None)  # `clusters.weight` has its totals
    logged = {step["feature"] for step in tables.get("steps", ()) if step["step"] == Log.name}
    long_tailed = {row["name"] for row in tables.get("features", ()) if row["position"] in logged}
    ranks = {name: rank for rank, name in enumerate(choose_amounts(means, long_tailed), start=1)}
    columns = [row | {"amount_rank": ranks.get(row["name"])} for row in tables["run_columns"]]
    return replace(outcome, tables={**tables, "run_columns": columns})


def _summable_means(profiles: Columns) -> dict[str, float]:
    """Of the columns that have a total and are no category or flag. Of groups, the largest."""
    is_summed = np.isfinite(profiles["share_of_total"])
    is_summed &= ~np.char.endswith(profiles["typical"], b"%")
    if "category" in profiles:
        is_summed &= np.ma.getmaskarray(profiles["category"])
    names, codes = np.unique(profiles["feature"][is_summed], return_inverse=True)
    means = np.zeros(len(names))
    np.fmax.at(means, codes, profiles["overall_mean"][is_summed])
    return {name.decode(): mean for name, mean in zip(names.tolist(), means.tolist(), strict=True)}
