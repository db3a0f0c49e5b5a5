"""Each measure's name, and a word on how to read it."""

from typing import NamedTuple

from dbcluster.report.queries import Record, Results
from dbcluster.report.wording import figure, percent

_GROUPS = {
    "Separation": {
        "silhouette": ("Silhouette", "From -1 to 1. Over 0.5 is well separated, under 0.25 weak."),
        "davies_bouldin": ("Davies-Bouldin", "Overlap with the nearest cluster. Lower is better."),
        "calinski_harabasz": (
            "Calinski-Harabasz",
            "Spread between clusters over that within. Higher is better, on the same rows.",
        ),
        "dunn": ("Dunn", "Least gap over widest cluster. Higher is better; one row can sink it."),
        "stability": (
            "Stability",
            "How well clusters survive resampling. Over 0.75 is stable, under 0.5 is not.",
        ),
        "separation": ("Separation", "Evidence for gaps between clusters. From 3 they are clear."),
        "reproducibility": (
            "Reproducibility",
            "How well resampled rows give the same clusters. 1 is exactly; under 0.5 is poorly.",
        ),
        "gap": ("Gap statistic", "Tightness beyond that of uniform data. Higher is better."),
        "hopkins": ("Hopkins", "Near 0.5 for evenly spread rows, near 1 for clumped ones."),
    },
    "Agreement with the known classes": {
        "ari": ("Adjusted Rand index", "1 is a perfect match, and 0 is chance."),
        "nmi": ("Normalised mutual information", "1 is a perfect match, and 0 is unrelated."),
        "purity": ("Purity", "Share of rows in their cluster's main class. It rises with k."),
        "entropy": ("Entropy", "Mixing of classes within clusters, in bits. 0 is none."),
        "mutual_information": ("Mutual information", "What clusters tell of classes, in nats."),
    },
    "Fit": {
        "noise_share": ("Noise share", "Share of rows in no cluster."),
        "outlier_share": ("Outlier share", "Share of rows far beyond their segment's fitted rows."),
        "eps": ("Radius", "Rows within this distance are neighbours."),
        "medoid_cost": ("Medoid cost", "Distance from rows to their medoids. Lower is tighter."),
        "bic": ("BIC", "Misfit plus a charge for complexity. Lower is better, on the same rows."),
        "effective_bic": ("Effective BIC", "BIC for weighted rows. Lower is better."),
        "min_weight": ("Minimum weight", "The minimum points, for weighted rows."),
        "variance_kept": ("Variance kept", "Share of the spread that the components hold."),
        "log_likelihood": ("Log-likelihood", "How well the mixture fits. It rises with k."),
        "divisive_coefficient": ("Divisive coefficient", "From 0 to 1. Higher is more structure."),
        "quantization_error": ("Quantization error", "Mean distance from a row to its map unit."),
        "topographic_error": ("Topographic error", "Share of rows where the map folds. 0 is best."),
        "wss": ("Within sum of squares", "Spread left inside clusters. It falls as k rises."),
        "bss": ("Between sum of squares", "Spread that the clusters account for."),
        "tss": ("Total sum of squares", "All the spread: within plus between."),
        "bcv": ("Between-cluster variation", "Sum of the distances between centres."),
        "bcv_wcv_ratio": ("Variation ratio", "Between over within. Higher is better, at one k."),
    },
}  # fmt: skip


class Reading(NamedTuple):
    metric: str
    title: str
    value: str
    advice: str
    note: str


def grouped_readings(results: Results) -> dict[str, list[Reading]]:
    """A measure that has no entry above still shows, under its own name."""
    found = {each.metric: each for each in results.metrics}
    groups = {
        heading: [_reading(found.pop(name), *words[name]) for name in words if name in found]
        for heading, words in _GROUPS.items()
    }
    groups["Other"] = [_reading(found[name], name, "") for name in sorted(found)]
    return {heading: readings for heading, readings in groups.items() if readings}


def _reading(row: Record, title: str, advice: str) -> Reading:
    if row.value is None:
        value = "undefined"
    else:
        value = percent(row.value, 1) if row.metric.endswith("_share") else figure(row.value)
    sampled = f"From a sample of {row.sample_size:,} rows." if row.sample_size else None
    return Reading(row.metric, title, value, advice, " ".join(filter(None, [row.note, sampled])))
