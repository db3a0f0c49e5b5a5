"""Fits one k after another, and scores each. The scores are the run's `k_scores`."""

from collections.abc import Sequence

import numpy as np

from dbcluster.core.algorithms.clustering import Clusterer, Clustering
from dbcluster.core.data.progress import Progress, part
from dbcluster.core.evaluation.gap_statistic import GapStatistic
from dbcluster.core.evaluation.silhouette import summarise_pairs
from dbcluster.core.evaluation.silhouette_sample import draw_sample
from dbcluster.core.evaluation.sums_of_squares import sums_of_squares
from dbcluster.core.geometry.space import Space
from dbcluster.errors import UnreachableKError
from dbcluster.options import Options

KS_PER_PASS = 10  # clusterings that are held at once, and share one pass over the pairs of rows
_FIT_SHARE = 0.8  # of the progress bar


class Sweep:
    """The scores so far, by k and by name. A k that the rows cannot give has none."""

    def __init__(
        self, space: Space, clusterer: Clusterer, options: Options, largest_k: int
    ) -> None:
        self.space, self._clusterer, self._options = space, clusterer, options
        self.gap = GapStatistic(space, largest_k, options.seed)
        self.scores: dict[int, dict[str, float | None]] = {}
        self.refusal: UnreachableKError | None = None  # the first

    def fit(self, ks: Sequence[int], progress: Progress) -> dict[int, Clustering]:
        """Scores up to `KS_PER_PASS` of them, and returns their clusterings."""
        fits = {}
        for index, k in enumerate(ks):
            share = part(part(progress, 0, _FIT_SHARE), index / len(ks), (index + 1) / len(ks))
            try:
                clustering = self._clusterer(k, share)
            except UnreachableKError as refusal:
                self.refusal = self.refusal or refusal
                continue
            if clustering.k == k:
                fits[k] = clustering
        if fits:
            self._score(fits, part(progress, _FIT_SHARE, 1))
        return fits

    def curve(self, name: str) -> dict[int, float]:
        """By ascending k, where the score is defined."""
        values = ((k, self.scores[k].get(name)) for k in sorted(self.scores))
        return {k: value for k, value in values if value is not None}

    def _score(self, fits: dict[int, Clustering], progress: Progress) -> None:
        labellings = [clustering.labels for clustering in fits.values()]
        sample = draw_sample(self.space, labellings, self._options)
        summaries = summarise_pairs(self.space, labellings, sample, progress)
        for (k, clustering), pairs in zip(fits.items(), summaries, strict=True):
            squares = sums_of_squares(self.space, clustering, pairs)
            silhouette = np.average(pairs.cluster_means(pairs.silhouettes), weights=squares.sizes)
            gap, gap_error = self.gap.of(clustering.labels, k)
            self.scores[k] = {
                "silhouette": float(silhouette),
                "wss": float(squares.wss.sum()),
                "gap": gap,
                "gap_error": gap_error,
                **({} if clustering.bic is None else {"bic": clustering.bic}),
            }
        self._score_elbows()

    def _score_elbows(self) -> None:
        """How far WSS lies below the line from its first to its last value, over that fall."""
        wss = self.curve("wss")
        first, last = min(wss), max(wss)
        fall = wss[first] - wss[last]
        for k, row in self.scores.items():
            row["elbow"] = None
            if len(wss) > 2 and 0 < fall < np.inf:
                row["elbow"] = (wss[first] - wss[k]) / fall - (k - first) / (last - first)


def best_k(curve: dict[int, float]) -> int:
    """The k of the highest value. A tie, even but for rounding, goes to the smaller."""
    highest = max(curve.values())
    return min(k for k, value in curve.items() if value >= highest - 1e-12)
