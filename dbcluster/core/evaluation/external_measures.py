"""External validity measures: how well the clusters agree with known classes.

Purity, entropy, mutual information and its normalised form, and the adjusted Rand index (Hubert and
Arabie 1985) all come from one contingency table.
"""

from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import NOISE, Floats, Ints, Labels
from dbcluster.core.data.counting import count_pairs, weigh_pairs
from dbcluster.core.data.findings import Measure
from dbcluster.core.data.weights import NO_WEIGHTS, count_copies

_NAMES = ("purity", "entropy", "mutual_information", "nmi", "ari")


@dataclass(frozen=True)
class External:
    """The measures, and the contingency table's non-zero cells by label and then class."""

    measures: tuple[Measure, ...]
    cell_labels: Ints
    cell_classes: Ints
    cell_counts: Ints


def measure_external(labels: Labels, classes: Floats, weights: Floats = NO_WEIGHTS) -> External:
    """Rows whose class is NaN are left out. Noise rows count as one more cluster."""
    table = count_pairs(labels, classes)
    cell_labels, cell_classes, counts = table[0], table[1], table[2].astype(np.float64)
    if len(weights):
        cell_labels, cell_classes, counts = weigh_pairs(labels, classes, weights)
        counts *= count_copies(weights) / (weights.sum() or 1.0)
    if not len(counts):
        measures = tuple(Measure(name, None, note="No row has a known class.") for name in _NAMES)
        return External(measures, *table)

    n, groups = float(counts.sum()), cell_labels - NOISE
    sizes = np.bincount(groups, counts, int(labels.max()) + 2)
    class_sizes = np.bincount(cell_classes, counts)
    largest = np.zeros(len(sizes))
    np.maximum.at(largest, groups, counts)
    bits = np.bincount(groups, counts * np.log2(sizes[groups] / counts), len(sizes))
    lift = (counts / sizes[groups]) / (class_sizes[cell_classes] / n)
    information = max(0.0, float(counts @ np.log(lift)) / n)
    mean_entropy = (_entropy(sizes) + _entropy(class_sizes)) / 2

    note = _note(len(labels) - int(table[2].sum()), int(table[2][table[0] == NOISE].sum()))
    divisors = np.where(sizes > 0, sizes, np.nan)
    measures = (
        Measure("purity", float(largest.sum()) / n, None, note, (largest / divisors)[1:]),
        Measure("entropy", float(bits.sum()) / n, None, note, (bits / divisors)[1:]),
        Measure("mutual_information", information, None, note),
        Measure("nmi", min(1.0, information / mean_entropy) if mean_entropy else 1.0, None, note),
        Measure("ari", _adjusted_rand(counts, sizes, class_sizes), None, note),
    )
    return External(measures, *table)


def adjusted_rand(first: Labels, second: Labels) -> float:
    """Of two short labellings with few clusters. Noise counts as one more cluster."""
    first, second = first - NOISE, second - NOISE
    table = np.bincount(first * (int(second.max()) + 1) + second)
    return _adjusted_rand(table, np.bincount(first), np.bincount(second))


def _entropy(sizes: Floats | Ints) -> float:
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-shares @ np.log(shares))


def _adjusted_rand(
    counts: Floats | Ints, sizes: Floats | Ints, class_sizes: Floats | Ints
) -> float:
    """In Python's integers where the counts are whole, as their pairs' products pass 64 bits."""
    both, by_cluster, by_class = map(_n_pairs, (counts, sizes, class_sizes))
    total = _n_pairs(counts.sum(keepdims=True))
    room = total * (by_cluster + by_class) - 2 * by_cluster * by_class
    return 2 * (total * both - by_cluster * by_class) / room if room else 1.0


def _n_pairs(sizes: Floats | Ints) -> float:
    if sizes.dtype.kind == "f" and (sizes.sum() > 2**31 or (sizes % 1).any()):
        return float(sizes @ (sizes - 1)) / 2
    whole = sizes.astype(np.int64)
    return int(whole.dot(whole - 1)) // 2


def _note(n_unknown: int, n_noise: int) -> str | None:
    notes = []
    if n_unknown:
        notes.append(f"Rows of unknown class ({n_unknown:,}) are left out.")
    if n_noise:
        notes.append(f"Noise rows ({n_noise:,}) count as one more cluster.")
    return " ".join(notes) or None
