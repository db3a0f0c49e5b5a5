"""Whether thinly populated regions part the clusters, which is what makes them natural.

Each border between two neighbouring clusters is tested for bimodality, as in the dip test (Hartigan
and Hartigan 1985). Their rows are projected on the line between the two means. Data without groups
have one peak along such a line, so the evidence for a border is how far the count of rows in a
window between the means falls short of the counts on both sides of it, in standard errors.

A line cannot part rings or chains. So a cluster also has clear borders if its conductance in the
nearest-neighbour graph is far below that of a cut through its own middle.
"""

import math
from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import NOISE, Bools, Floats, Ints, Labels
from dbcluster.core.data.findings import CLEAR_SEPARATION
from dbcluster.core.evaluation.flat_sample import FlatSample
from dbcluster.runtime.jit import kernel

# Evidence, in standard errors, from which a border is clear, and below which there is none.
_CLEAR, _ABSENT = CLEAR_SEPARATION, 0.5
_MOST_EVIDENCE = 5.0
_MOST_ABSENT = 0.1  # the share of its borders that a natural clustering may lack
_DEPTH = 0.8  # a thin region holds less than this share of the lower peak
_NEAREST_CLUSTERS = 4
_BINS = 24  # between the two means, and half as many beyond each
_WINDOWS = (4, 6, 8, 12)  # in bins
_MOST_ASTRAY = 0.2  # the share of a cluster that may lie on the wrong side of the thin region
_LEAST_ROWS = 5  # fewer are outliers and no group, unless the table is tiny
_LEAST_OUTSIDE = 0.01  # the share of the rows that must lie outside the largest cluster
_MOST_CONDUCTANCE, _LEAST_LINKS = 0.15, 60


@dataclass(frozen=True)
class Separation:
    # The evidence for the borders of a minimum spanning tree over the clusters, which are the
    # weakest that hold them all together. Clusters of a few rows take no part.
    borders: Floats

    @property
    def n_clear(self) -> int:
        return int(np.count_nonzero(self.borders >= _CLEAR))

    @property
    def n_absent(self) -> int:
        return int(np.count_nonzero(self.borders < _ABSENT))

    @property
    def evidence(self) -> float:
        return float(self.borders.sum()) / len(self.borders) if len(self.borders) else 0.0

    @property
    def is_clear(self) -> bool:
        """On average. `is_natural` asks less of each border where there are many."""
        return self.evidence >= _CLEAR

    def adds_clear_borders_to(self, coarser: "Separation") -> bool:
        """Whether the borders that this has beyond those of the other are nearly all clear."""
        n_added = len(self.borders) - len(coarser.borders)
        return bool(
            0 < (1 - 2 * _MOST_ABSENT) * n_added <= self.n_clear - coarser.n_clear
            and self.borders.sum() - coarser.borders.sum() >= (_CLEAR - 0.1) * n_added
            and self.n_absent <= coarser.n_absent
        )

    @property
    def is_natural(self) -> bool:
        """Many borders need less evidence each, as chance does not favour them all."""
        count = len(self.borders)
        if not count or self.n_absent > _MOST_ABSENT * count:
            return False
        capped = np.minimum(self.borders, _CLEAR + 0.5)  # or one wide gap would hide a weak border
        return bool(capped.sum() / count >= _CLEAR - 1 + 1 / math.sqrt(count))


def measure_separation(sample: FlatSample, labels: Labels) -> Separation:
    """`labels` are those of the sample's rows. Noise can fill a thin region like any other row."""
    points = sample.measurements
    sizes = np.bincount(labels + 1)[1:]
    [counted] = (sizes >= min(2 + len(labels) // 16, _LEAST_ROWS)).nonzero()
    outside = sizes[counted].sum() - sizes.max(initial=0)
    if outside < _LEAST_OUTSIDE * len(labels) or not points.any():
        return Separation(np.empty(0))
    numbers = np.full(len(sizes) + 1, NOISE, np.int32)
    numbers[counted] = np.arange(len(counted))
    labels, sizes = numbers[labels], sizes[counted]

    evidence = _evidence_along_lines(points / np.abs(points).max(), labels, sizes)
    if (by_lines := Separation(_spanning_borders(evidence))).is_natural:
        return by_lines
    is_isolated = _have_low_conductance(sample, labels, len(sizes))
    # Few links leave a large cluster for a small one in any case, so the smaller decides.
    is_clear = np.where(sizes[:, None] <= sizes, is_isolated[:, None], is_isolated)
    evidence[is_clear | is_clear.T] = _MOST_EVIDENCE
    return Separation(_spanning_borders(evidence))


def _evidence_along_lines(points: Floats, labels: Labels, sizes: Ints) -> Floats:
    """For each pair of clusters. Those that are not neighbours get the most."""
    means = _sum_by_label(points, labels, len(sizes)) / sizes[:, None]
    products = means @ means.T
    lengths = products.diagonal().copy()
    squares = means @ points.T
    least = _squares_to_means(squares, lengths, points, labels, sizes)
    between = lengths[:, None] + lengths - 2 * products
    between.flat[:: len(sizes) + 1] = np.inf
    nearest = between.argsort(axis=1, kind="stable")[:, : min(_NEAREST_CLUSTERS, len(sizes) - 1)]
    return _test_borders(squares, least, between, nearest.copy(), labels)


@kernel
def _squares_to_means(
    products: Floats, lengths: Floats, points: Floats, labels: Labels, sizes: Ints
) -> Floats:
    """Turns the products of means and rows into squared distances, and gives each row's least."""
    norms, least = np.zeros(len(points)), np.full(len(points), np.inf)
    for row in range(len(points)):
        for value in points[row]:
            norms[row] += value * value
    for cluster, size in enumerate(sizes):
        # A row pulls its own mean towards it, which with many columns would fake a thin region. So
        # its distance is that to the mean of its cluster's other rows.
        without_itself = (size / (size - 1)) ** 2
        for row in range(len(points)):
            square = lengths[cluster] - 2 * products[cluster, row] + norms[row]
            square *= without_itself if labels[row] == cluster else 1.0
            products[cluster, row], least[row] = square, min(least[row], square)
    return least


@kernel
def _test_borders(
    squares: Floats, least: Floats, between: Floats, nearest: Ints, labels: Labels
) -> Floats:
    """Between each cluster and its `nearest` others."""
    evidence = np.full(between.shape, _MOST_EVIDENCE)
    is_tested = np.zeros(between.shape, np.bool_)
    for cluster in range(len(nearest)):
        for other in nearest[cluster]:
            a, b = min(cluster, other), max(cluster, other)
            if not is_tested[a, b]:
                found = _test_border(squares[a], squares[b], least, between[a, b], labels, a, b)
                evidence[a, b] = evidence[b, a] = min(found, _MOST_EVIDENCE)
                is_tested[a, b] = True
    return evidence


@kernel
def _sum_by_label(points: Floats, labels: Labels, k: int) -> Floats:
    sums = np.zeros((k, points.shape[1]))
    for row in range(len(points)):
        for f in range(points.shape[1] if labels[row] >= 0 else 0):
            sums[labels[row], f] += points[row, f]
    return sums


@kernel
def _test_border(
    to_a: Floats, to_b: Floats, to_nearest: Floats, between: float, labels: Labels, a: int, b: int
) -> float:
    """The evidence for a thin region between clusters a and b. All distances are squared."""
    # The rows of the two clusters, and any others that are nearer to their midpoint than to a mean.
    along, sides, n = np.empty(len(labels)), np.empty(len(labels), np.int64), 0
    sizes, sums = np.zeros(3), np.zeros(3)
    lows, highs = np.full(3, np.inf), np.full(3, -np.inf)
    for row in range(len(labels)):
        side = 0 if labels[row] == a else 1 if labels[row] == b else 2
        to_midpoint = (to_a[row] + to_b[row]) / 2 - between / 4
        if side < 2 or min(to_midpoint, to_a[row], to_b[row]) <= to_nearest[row]:
            position = to_a[row] - to_b[row]
            along[n], sides[n], n = position, side, n + 1
            sizes[side], sums[side] = sizes[side] + 1, sums[side] + position
            lows[side], highs[side] = min(lows[side], position), max(highs[side], position)
    start, length = sums[0] / sizes[0], sums[1] / sizes[1] - sums[0] / sizes[0]
    if not length > 0:
        return 0.0
    # Few rows give no counts to speak of, but can still lie farther apart than either spreads.
    widest = max(highs[0] - lows[0], highs[1] - lows[1])
    least = _CLEAR if lows[1] - highs[0] > widest else 0.0
    for i in range(n):
        least = 0.0 if highs[0] < along[i] < lows[1] else least

    below = np.zeros((3, 2 * _BINS + 3))  # by side, the rows before each bin's start
    for i in range(n):
        position = ((along[i] - start) / length + 0.5) * _BINS
        below[sides[i], int(min(max(position + 1, 0), 2 * _BINS + 1)) + 1] += 1
    for edge in range(1, below.shape[1]):
        for side in range(3):
            below[side, edge] += below[side, edge - 1]
    return max(least, _deepest_dip(below[:, 1:-1], sizes))


@kernel
def _deepest_dip(below: Floats, sizes: Floats) -> float:
    """The best evidence of any window whose middle lies well between the two means."""
    best = 0.0
    for width in _WINDOWS:
        counts = np.zeros(below.shape[1] - width)
        for first in range(len(counts)):
            for side in range(3):
                counts[first] += below[side, first + width] - below[side, first]
        for middle in range(3 * _BINS // 4, 5 * _BINS // 4 + 1):
            if max(1 - below[0, middle] / sizes[0], below[1, middle] / sizes[1]) > _MOST_ASTRAY:
                continue
            first, left, right = middle - width // 2, 0.0, 0.0
            for other in range(len(counts)):
                left = max(left, counts[other]) if other <= first - width else left
                right = max(right, counts[other]) if other >= first + width else right
            # The root of a count has a variance of 1/4, whatever the count.
            drop = np.sqrt(_DEPTH * min(left, right)) - np.sqrt(counts[first] + 0.25)
            best = max(best, drop * np.sqrt(2))
    return best


def _have_low_conductance(sample: FlatSample, labels: Labels, k: int) -> Bools:
    """By cluster, whether far fewer links leave it than cross a cut through its middle."""
    neighbours = sample.neighbours
    labels = labels[: len(neighbours)].copy()
    leaving, crossing = _count_links(sample.measurements[: len(labels)], neighbours, labels, k)
    return (crossing >= _LEAST_LINKS) & (leaving < _MOST_CONDUCTANCE * crossing)


@kernel
def _count_links(points: Floats, neighbours: Ints, labels: Labels, k: int) -> tuple[Ints, Ints]:
    # Noise joins the cluster of a neighbour, or its removal alone would part the clusters.
    for rank in range(4 * neighbours.shape[1]):
        before = labels.copy()
        for row in range(len(labels)):
            if before[row] == NOISE:
                labels[row] = before[neighbours[row, rank % neighbours.shape[1]]]
    # Each cluster is cut through its mean, at right angles to the line to its first row.
    sums, sizes, firsts = _sum_by_label(points, labels, k), np.zeros(k), np.zeros(k, np.int64)
    for row in range(len(labels) - 1, -1, -1):
        if labels[row] != NOISE:
            sizes[labels[row]], firsts[labels[row]] = sizes[labels[row]] + 1, row
    heights = np.zeros(len(labels))
    for row in range(len(labels)):
        label = labels[row]
        for f in range(points.shape[1] if label != NOISE else 0):
            mean = sums[label, f] / sizes[label]
            heights[row] += (points[row, f] - mean) * (points[firsts[label], f] - mean)

    leaving, crossing = np.zeros(k + 1, np.int64), np.zeros(k + 1, np.int64)  # noise is last
    for row in range(len(labels)):
        for other in neighbours[row]:
            if labels[other] != labels[row]:
                leaving[labels[row]] += 1
                leaving[labels[other]] += 1
            elif (heights[row] > 0) != (heights[other] > 0):
                crossing[labels[row]] += 1
    return leaving[:k], crossing[:k]


@kernel
def _spanning_borders(evidence: Floats) -> Floats:
    """The weights of the minimum spanning tree, by Prim's method."""
    weakest, is_joined = np.full(len(evidence), np.inf), np.zeros(len(evidence), np.bool_)
    borders, joining = np.full(len(evidence) - 1, np.inf), 0
    for step in range(len(borders)):
        is_joined[joining], links = True, evidence[joining]
        for cluster in range(len(evidence)):
            weakest[cluster] = min(weakest[cluster], links[cluster])
            if not is_joined[cluster] and weakest[cluster] < borders[step]:
                borders[step], joining = weakest[cluster], cluster
    return borders
