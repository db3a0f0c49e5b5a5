"""Long tails and far values: what would let a few extreme rows decide the clusters."""

import numpy as np

from dbcluster.core.data.arrays import Floats
from dbcluster.core.prepare.survey import ENOUGH_VALUES
from dbcluster.runtime.jit import kernel

_LEAST_GROUP = 10  # rows
_LEAST_GROUP_SHARE = 0.005
_EVERYTHING = (-np.inf, np.inf, 0.0)


@kernel
def few_of(n_rows: int) -> int:
    """How many rows are "a few": one in fifty, or up to three in a small table."""
    return max(n_rows // 50, min(3, n_rows // 20))


def log_unit(ascending: Floats) -> float:
    """The lower quartile of the sizes but 0. A log relative to it is the same in cents or euros."""
    return _lower_quartile(_sizes(ascending))


def _lower_quartile(sizes: Floats) -> float:
    return float(sizes[len(sizes) // 4]) if len(sizes) else 1.0


@kernel
def _sizes(ascending: Floats) -> Floats:
    """The absolute values but 0, ascending. They are merged from the two ends."""
    sizes, left, right = np.empty(len(ascending)), 0, len(ascending) - 1
    while left <= right and (ascending[left] or ascending[right]):
        if -ascending[left] > ascending[right]:
            sizes[right - left], left = -ascending[left], left + 1
        else:
            sizes[right - left], right = ascending[right], right - 1
    return sizes[right - left + 1 :]


@np.errstate(all="ignore")
def has_long_tail(ascending: Floats) -> bool:
    """Whether the values stretch far in proportion to their size, as amounts and counts do."""
    sizes = _sizes(ascending)
    if len(sizes) < ENOUGH_VALUES:
        return False
    sizes = sizes[: -few_of(len(sizes))] / _lower_quartile(sizes)  # a few far values make no tail
    low, median, high = sizes[len(sizes) // 50], sizes[len(sizes) // 2], sizes[-1]
    if high <= 3 * median or high - median <= 3 * (median - low):
        return False
    # Sizes of both signs look lopsided even for coordinates around 0, so they need a longer tail.
    n_of_rarer_sign = min(np.count_nonzero(ascending < 0), np.count_nonzero(ascending > 0))
    is_signed = n_of_rarer_sign / len(ascending) > 0.05
    if is_signed and high <= max(8 * median, 2.5 * sizes[len(sizes) * 4 // 5]):
        return False
    return len(np.unique(sizes)) >= 5 and _is_more_even_as_log(sizes)


def _is_more_even_as_log(sizes: Floats) -> bool:
    """The likelihood test of Box and Cox (1964), with a mean for each group of values.

    Small groups far from a large one look like a tail too. A log suits them only if they are
    wider the farther out they lie. Groups are parted by gaps of a fifth of the range.
    """
    logs = np.log1p(sizes)
    is_gap = (np.diff(sizes) > np.ptp(sizes) / 5) | (np.diff(logs) > np.ptp(logs) / 5)
    groups = np.append(0, np.cumsum(is_gap))

    def within(values: Floats) -> float:
        means = np.bincount(groups, values) / np.bincount(groups)
        return float(np.mean((values - means[groups]) ** 2))

    # The last factor is the Jacobian, which puts both spreads in one unit.
    return bool(within(logs) * np.exp(2 * logs.mean()) < within(sizes))


@kernel
def body_of(ascending: Floats, from_zero: bool) -> tuple[float, float, float]:
    """The least and greatest value that belong with others, and the range of all but a few.

    Beyond that range, values belong if enough of them lie together to be a real group.
    The range of lengths is taken `from_zero`, as they may well all be 1.
    """
    n_values = len(ascending)
    few = few_of(n_values)
    if n_values < ENOUGH_VALUES:
        return _EVERYTHING
    low, high = 0.0 if from_zero else ascending[few], ascending[-1 - few]
    if low == high:
        return _EVERYTHING
    size = max(_LEAST_GROUP, int(_LEAST_GROUP_SHARE * n_values))
    least, greatest = low, high
    for first in range(n_values - size + 1):
        if ascending[first + size - 1] - ascending[first] <= high - low:
            least = min(least, ascending[first])
            greatest = max(greatest, ascending[first + size - 1])
    return least, greatest, high - low
