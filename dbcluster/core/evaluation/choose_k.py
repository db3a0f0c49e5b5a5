"""Chooses the number of clusters by mean silhouette."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dbcluster.core.algorithms.clustering import Clusterer, Clustering
from dbcluster.core.data.findings import Caution, Measure
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.evaluation.gap_statistic import GapStatistic
from dbcluster.core.evaluation.silhouette import summarise_pairs
from dbcluster.core.evaluation.silhouette_sample import draw_sample
from dbcluster.core.evaluation.sums_of_squares import sums_of_squares
from dbcluster.core.geometry.space import Space
from dbcluster.errors import InputError, UnreachableKError
from dbcluster.options import Options

KS_PER_PASS = 10  # clusterings held at once, besides the best so far
_FIT_SHARE = 0.8  # of the progress bar
_ROUNDING = 1e-12


@dataclass(frozen=True)
class KScore:
    k: int
    metric: str
    value: float | None


@dataclass(frozen=True)
class Choice:
    clustering: Clustering
    scores: tuple[KScore, ...]
    measures: tuple[Measure, ...]


def choose_k(space: Space, clusterer: Clusterer, options: Options, progress: Progress) -> Choice:
    """The clustering of largest mean silhouette; a tie goes to the smaller k."""
    lowest, highest = options.k_range
    ks = range(lowest, min(highest, space.n_rows - 1) + 1)
    if not ks:
        raise InputError(
            f"Choosing k from {lowest} to {highest} needs at least {lowest + 1} rows, but there "
            f"are {space.n_rows}. Give k, lower k_range or add rows."
        )
    gap = GapStatistic(space, ks[-1], options.seed)
    table: dict[int, dict[str, float | None]] = {}
    best: tuple[float, int, Clustering] | None = None
    refusals: list[UnreachableKError] = []
    for start in range(0, len(ks), KS_PER_PASS):
        batch = ks[start : start + KS_PER_PASS]
        share = part(progress, start / len(ks), (start + len(batch)) / len(ks))
        fits = dict(_fit_each(clusterer, batch, refusals, part(share, 0, _FIT_SHARE)))
        for k, silhouette, wss in _score(space, fits, options, part(share, _FIT_SHARE, 1)):
            value, error = gap.of(fits[k].labels, k)
            table[k] = {"silhouette": silhouette, "wss": wss, "gap": value, "gap_error": error}
            if best is None or silhouette > best[0] + _ROUNDING:
                best = silhouette, k, fits[k]
        fits.clear()
    if best is None:
        cause = refusals[0] if refusals else "Add features that tell the rows apart."
        raise InputError(f"No k from {lowest} to {highest} gave two clusters. {cause}")

    _add_elbows(table)
    _, k, clustering = best
    scores = tuple(KScore(k, *score) for k, row in table.items() for score in row.items())
    note = "Undefined: too few rows or no spread." if table[k]["gap"] is None else None
    if k == highest > lowest:
        message = (
            f"The best k, {k}, is the largest that was tried, so a larger one may be better. "
            'Raise the option "k_range".'
        )
        clustering = replace(
            clustering, cautions=(*clustering.cautions, Caution("k_at_limit", message))
        )
    progress(1.0)
    return Choice(clustering, scores, (Measure("gap", table[k]["gap"], gap.sample_size, note),))


def _fit_each(
    clusterer: Clusterer, ks: range, refusals: list[UnreachableKError], progress: Progress
) -> Iterator[tuple[int, Clustering]]:
    for index, k in enumerate(ks):
        try:
            clustering = clusterer(k, part(progress, index / len(ks), (index + 1) / len(ks)))
        except UnreachableKError as refusal:
            if not refusals:
                refusals.append(refusal)
            continue
        if clustering.k > 1:
            yield k, clustering


def _score(
    space: Space, fits: dict[int, Clustering], options: Options, progress: Progress
) -> Iterator[tuple[int, float, float]]:
    """Each k with its mean silhouette and WSS."""
    if not fits:
        return
    labellings = [clustering.labels for clustering in fits.values()]
    sample = draw_sample(space, labellings, options)
    summaries = summarise_pairs(space, labellings, sample, progress)
    for (k, clustering), pairs in zip(fits.items(), summaries, strict=True):
        squares = sums_of_squares(space, clustering, pairs)
        silhouette = np.average(pairs.cluster_means(pairs.silhouettes), weights=squares.sizes)
        yield k, float(silhouette), float(squares.wss.sum())


def _add_elbows(table: dict[int, dict[str, float | None]]) -> None:
    """How far WSS lies below the line from its first to its last value, as a share of the fall."""
    ks = np.array(list(table))
    wss = np.array([row["wss"] for row in table.values()], dtype=np.float64)
    fall = wss[0] - wss[-1]
    for (k, row), value in zip(table.items(), wss, strict=True):
        row["elbow"] = None
        if len(ks) > 2 and 0 < fall < np.inf:
            row["elbow"] = float((wss[0] - value) / fall - (k - ks[0]) / (ks[-1] - ks[0]))
