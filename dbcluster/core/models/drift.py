"""A feature's distribution, in bins that let a later scoring be compared with the fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.geometry.globe import continuous, unwrapped
from dbcluster.core.prepare.moments import measure_moments, read_quantiles
from dbcluster.runtime.jit import kernel
from dbcluster.runtime.rowwise import per_row, sum_rows

_EDGE_SAMPLE = 20_000
_DECILES = [tenths / 10 for tenths in range(1, 10)]


@dataclass(frozen=True)
class Distribution:
    mean: float | None
    stddev: float | None
    edges: list[float]
    shares: list[float]  # up to each edge, above the last, and missing


def decile_edges(values: Floats) -> Floats:
    sample = values[:: max(1, len(values) // _EDGE_SAMPLE)]
    ascending = np.sort(sample[np.isfinite(sample)])  # several times quicker than np.quantile
    return np.unique(read_quantiles(ascending, _DECILES)) if len(ascending) else ascending


def category_edges(n_categories: int) -> Floats:
    """A bin for each category, after one for those that the fit never saw."""
    return np.arange(-1.0, n_categories - 1)


def measure_distribution(
    values: Floats, edges: Floats, recode: Callable[[Floats], Floats] | None = None
) -> Distribution:
    """Categories come with a `recode`, which gives them the fit's codes."""

    def count(chunk: Floats) -> Floats:
        if recode:
            codes = np.nan_to_num(recode(chunk), nan=len(edges)).astype(np.int64)
            return np.bincount(codes + 1, minlength=len(edges) + 2).astype(np.float64)
        return _count_in_bins(chunk, edges)

    shares = sum_rows(count, values) / len(values)
    mean = stddev = None
    if not recode and shares[-1] < 1:
        moments = measure_moments(values)
        mean, stddev = float(moments.mean[0]), float(moments.deviation[0])
    return Distribution(mean, stddev, edges.tolist(), shares.tolist())


def measure_longitudes(values: Floats, edges: Floats | None) -> Distribution:
    """Numbered as the fit's `edges` are, which run on past the date line if the rows do."""
    if edges is None:
        edges = decile_edges(continuous(values[:: max(1, len(values) // _EDGE_SAMPLE)]))
    middle = (edges[0] + edges[-1]) / 2
    return measure_distribution(per_row(lambda chunk: unwrapped(chunk, middle), values), edges)


@kernel
def _count_in_bins(values: Floats, edges: Floats) -> Floats:
    """There are few edges, and comparing a cached stretch of values with each one vectorises."""
    at_most, stretch = np.zeros(len(edges) + 1), np.empty(1024)
    for start in range(0, len(values), len(stretch)):
        some = values[start : start + len(stretch)]
        for i in range(len(some)):
            stretch[i] = some[i] if abs(some[i]) < np.inf else np.nan
        for bin in range(len(at_most)):
            edge, count = edges[bin] if bin < len(edges) else np.inf, 0
            for i in range(len(some)):
                count += stretch[i] <= edge
            at_most[bin] += count
    return np.diff(np.concatenate((np.zeros(1), at_most, np.full(1, float(len(values))))))
