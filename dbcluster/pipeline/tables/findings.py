"""The tables of measures, warnings and the fit's history."""

import math

from dbcluster.core.data.arrays import Floats, Labels
from dbcluster.core.data.findings import Caution
from dbcluster.db.results.copy import Columns, Rows, text_column
from dbcluster.pipeline.computed_run import Run


def metrics(run: Run) -> Rows:
    return [
        {
            "metric": measure.name,
            "value": _finite(measure.value),
            "sample_size": measure.sample_size,
            "note": measure.note,
            "per_cluster": _by_number(measure.per_cluster, run.labelling.numbers),
        }
        for measure in run.review.measures
    ]


def warnings(run: Run) -> Rows:
    cautions = list(run.review.cautions)
    if run.job.key is None and run.options.distance != "precomputed":
        cautions.append(_no_key(run.job.source))
    return [vars(caution) for caution in cautions]


def _no_key(source: str) -> Caution:
    return Caution(
        "no_key",
        f"{source} has no unique column, so its rows were numbered as they were read, and the "
        "labels cannot be joined back. For labels that join, cluster a copy with a key: "
        f"CREATE TABLE keyed AS SELECT row_number() OVER () AS row_id, * FROM {source}",
    )


def k_scores(run: Run) -> Rows:
    return [vars(score) | {"value": _finite(score.value)} for score in run.labelling.k_scores]


def candidates(run: Run) -> Rows:
    plan = run.labelling.plan
    return [
        {
            "algorithm": each.algorithm,
            "k": run.labelling.clustering.k if each.chosen else each.k,
            "score": each.score,
        }
        for each in (plan.candidates if plan else ())
    ]


def iterations(run: Run) -> Rows:
    return [
        {
            "iteration": number,
            "wcv": _finite(step.wcv),
            "bcv": _finite(step.bcv),
            "moved": step.moved,
        }
        for number, step in enumerate(run.labelling.clustering.iterations, start=1)
    ]


def contingency(run: Run) -> Columns:
    external, truth = run.review.external, run.data.truth
    if not external or not truth:
        return {}
    return {
        "cluster": run.labelling.numbered(external.cell_labels),
        "class": text_column(truth.categories)[external.cell_classes],
        "count": external.cell_counts,
    }


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _by_number(by_label: Floats | None, numbers: Labels) -> list[float] | None:
    if by_label is None:
        return None
    places = numbers.tolist()
    ordered = [math.nan] * max(places, default=0)
    for number, value in zip(places, by_label.tolist(), strict=True):
        ordered[number - 1] = value if math.isfinite(value) else math.nan
    return ordered
