"""A mixture's components, and how probable each is for a row."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dbcluster.core.algorithms.labellers import Labeller
from dbcluster.core.data.arrays import NOISE, Bools, Floats, Labels
from dbcluster.core.data.weights import NO_WEIGHTS
from dbcluster.core.geometry.space import Space
from dbcluster.runtime.jit import inline, kernel
from dbcluster.runtime.rowwise import CHUNK_ROWS, sum_rows
from dbcluster.runtime.simd import DOUBLE_LANES, aligned_zeros, copy_into, load, multiply, store
from dbcluster.runtime.spill import allocate

BLOCK_ROWS = 160  # are transposed and worked on together, within the cache
# A component whose log density is this far below a row's best counts as impossible for it.
_NEGLIGIBLE = 25.0
_FARTHEST = 1e300  # for a squared distance, so that a row far from all still has a best component


class Gaussians(NamedTuple):
    """Component j's weight times its density at x is exp(log_scales[j] - |z|^2 / 2).

    z is `whitening[j] @ (x - means[j])`, whose length is the Mahalanobis distance.
    """

    means: Floats  # (k, columns)
    log_scales: Floats  # (k)
    whitening: Floats  # (k, columns, columns), or only the diagonals: (k, 1, columns)

    @classmethod
    def of(cls, weights: Floats, means: Floats, whitening: Floats) -> "Gaussians":
        log_scales = np.log(weights / weights.sum()) + _log_peaks(whitening)
        return cls(np.ascontiguousarray(means), log_scales, np.ascontiguousarray(whitening))

    @property
    def weights(self) -> Floats:
        return np.exp(self.log_scales - _log_peaks(self.whitening))

    def take(self, kept: Bools) -> "Gaussians":
        return Gaussians.of(self.weights[kept], self.means[kept], self.whitening[kept])

    def marginal(self, kept: Bools | slice) -> "Gaussians":
        """The mixture that these columns follow by themselves."""
        if self.whitening.shape[1] == 1:
            return Gaussians.of(self.weights, self.means[:, kept], self.whitening[:, :, kept])
        # The covariance is roots @ roots.T. QR makes the kept rows square without forming it.
        roots = np.linalg.inv(self.whitening)[:, kept]
        triangles = np.linalg.qr(roots.mT).R.mT
        return Gaussians.of(self.weights, self.means[:, kept], np.linalg.inv(triangles))

    def as_anchors(self) -> Floats:
        """A row for each component: its mean, its log scale, then its whitening row by row."""
        whitening = self.whitening.reshape(len(self.means), -1)
        return np.column_stack([self.means, self.log_scales, whitening])

    @classmethod
    def from_anchors(cls, anchors: Floats, n_columns: int) -> "Gaussians":
        whitening = anchors[:, n_columns + 1 :].reshape(len(anchors), -1, n_columns)
        return cls(anchors[:, :n_columns].copy(), anchors[:, n_columns].copy(), whitening.copy())


def _log_peaks(whitening: Floats) -> Floats:
    """Each component's log density at its own mean."""
    is_diagonal = whitening.shape[1] == 1
    logs = np.log(abs(whitening[:, 0])).sum(1) if is_diagonal else np.linalg.slogdet(whitening)[1]
    return logs - whitening.shape[2] / 2 * math.log(2 * math.pi)


@dataclass(frozen=True)
class LikeliestComponent(Labeller, rule="likeliest_component"):
    """The component of highest posterior probability, and the later on a tie."""

    n_columns: int = 0

    @classmethod
    def of(cls, gaussians: Gaussians) -> "LikeliestComponent":
        k, n_columns = gaussians.means.shape
        return cls(gaussians.as_anchors(), np.arange(k, dtype=np.int32), n_columns=n_columns)

    @property
    def gaussians(self) -> Gaussians:
        return Gaussians.from_anchors(self.anchors, self.n_columns)

    @property
    def n_dimensions(self) -> int:
        return self.n_columns

    def label(self, space: Space) -> Labels:
        return self.label_with_probabilities(space)[0]

    def label_with_probabilities(self, space: Space) -> tuple[Labels, Floats | None]:
        if len(self.labels) == 0:  # forget() can remove every anchor
            return np.full(space.n_rows, NOISE, np.int32), None
        return classify(space.points, self.gaussians, self.labels)[:2]

    def on_dimensions(self, kept: Bools | slice) -> Labeller:
        marginal = self.gaussians.marginal(kept)
        return replace(self, anchors=marginal.as_anchors(), n_columns=marginal.means.shape[1])


def classify(
    points: Floats, gaussians: Gaussians, names: Labels, weights: Floats = NO_WEIGHTS
) -> tuple[Labels, Floats, float]:
    """The name of each row's likeliest component, its probability, and the log-likelihood."""

    def work(chunk: Floats, own: Floats, labels: Labels, probabilities: Floats) -> Floats:
        return np.array([_classify_chunk(chunk, own, gaussians, names, labels, probabilities)])

    labels, probabilities = allocate(len(points), np.int32), allocate(len(points))
    size = chunk_size(len(points))
    [total] = sum_rows(work, points, weights, writes=[labels, probabilities], size=size)
    return labels, probabilities, float(total)


def chunk_size(n_rows: int) -> int:
    """Small enough to give several threads a share of a sample."""
    return min(CHUNK_ROWS, max(2_048, n_rows // 8))


@kernel
def _classify_chunk(
    points: Floats,
    weights: Floats,
    gaussians: Gaussians,
    names: Labels,
    labels: Labels,
    probabilities: Floats,
) -> float:
    log_likelihood = 0.0
    for start in range(0, len(points), BLOCK_ROWS):
        block = points[start : start + BLOCK_ROWS]
        posteriors, best, log_densities = posteriors_of(as_columns(block), len(block), gaussians)
        for i in range(len(best)):
            labels[start + i], probabilities[start + i] = names[best[i]], posteriors[best[i], i]
            log_likelihood += log_densities[i] * (weights[start + i] if len(weights) else 1.0)
    return log_likelihood


@kernel
def as_columns(block: Floats) -> Floats:
    """The rows transposed, and padded to whole vectors."""
    columns = aligned_zeros(block.shape[1], len(block))
    copy_into(block.T, columns)
    return columns


@kernel
def posteriors_of(
    columns: Floats, n_rows: int, gaussians: Gaussians
) -> tuple[Floats, Labels, Floats]:
    """The posteriors, (k, padded rows), then each row's likeliest component and its log density."""
    posteriors = _log_joint_densities(columns, gaussians)

    best, highest, totals = np.zeros(n_rows, np.int32), np.full(n_rows, -np.inf), np.zeros(n_rows)
    for j in range(len(posteriors)):
        for i in range(n_rows):
            is_best = posteriors[j, i] >= highest[i]
            best[i] = j if is_best else best[i]
            highest[i] = posteriors[j, i] if is_best else highest[i]
    for j in range(len(posteriors)):
        for i in range(n_rows):
            posteriors[j, i] = _exp_below_zero(posteriors[j, i] - highest[i])
            totals[i] += posteriors[j, i]
    for i in range(n_rows):
        highest[i] += math.log(totals[i])
        totals[i] = 1 / totals[i]
    for j in range(len(posteriors)):
        for i in range(n_rows):
            posteriors[j, i] *= totals[i]
    return posteriors, best, highest


@inline
def _exp_below_zero(x: float) -> float:
    """exp(x) within 1e-12, or 0 where it is negligible. Unlike a call of `exp`, it vectorises."""
    y = (x if x > -_NEGLIGIBLE else 0.0) / 256
    value = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (
        1 / 720 + y * (1 / 5040 + y / 40320)))))))  # fmt: skip
    for _ in range(8):  # exp(x) is exp(x / 256) squared eight times
        value *= value
    return value if x > -_NEGLIGIBLE else 0.0


@kernel
def _log_joint_densities(columns: Floats, gaussians: Gaussians) -> Floats:
    """The log of weight times density, by component and row."""
    means, log_scales, whitening = gaussians
    n_columns, n_rows = columns.shape
    out = aligned_zeros(len(means), n_rows)
    offsets = aligned_zeros(n_columns, DOUBLE_LANES)
    whitened = aligned_zeros(n_columns, DOUBLE_LANES)
    for j in range(len(means)):
        matrix = whitening[j]
        for i in range(0, n_rows, DOUBLE_LANES):
            squared = load(out, j, i)
            if len(matrix) == 1:
                for f in range(n_columns):
                    z = (load(columns, f, i) - means[j, f]) * matrix[0, f]
                    squared += z * z
            else:
                for f in range(n_columns):
                    store(offsets, f, 0, load(columns, f, i) - means[j, f])
                multiply(matrix, offsets, whitened)
                for f in range(n_columns):
                    z = load(whitened, f, 0)
                    squared += z * z
            store(out, j, i, squared)
        log_scale = log_scales[j]
        for i in range(n_rows):
            out[j, i] = log_scale - (out[j, i] if out[j, i] < _FARTHEST else _FARTHEST) / 2
    return out
